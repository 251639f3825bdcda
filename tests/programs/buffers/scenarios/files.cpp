// MPI-IO. Any number of ranks.
#include <deque>

#include "programs/buffers/scenarios/scenario.hpp"

// The message beside them makes gpurun poll even where they are on host memory.
SCENARIO(several_collective_file_calls_are_waited_for_at_once) {
  constexpr int calls = 4;
  constexpr int count = 1 << 18;
  const std::string path = shared_path("file");
  MPI_Info hints{};
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "romio_no_indep_rw", "true");
  MPI_Info_set(hints, "cb_nodes", "1");
  for (const Kind kind : {Kind::plain, Kind::host}) {
    MPI_File file{};
    MPI_File_open(MPI_COMM_WORLD, path.c_str(), MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, hints,
                  &file);
    for (const bool writes : {true, false}) {
      const Ints out(large, rank);
      const Ints in(large, -1);
      std::deque<Ints> blocks;
      std::vector<MPI_Request> requests(calls + 2);
      for (int call = 0; call < calls; ++call) {
        const int first = (rank * calls + call) * count;
        const MPI_Offset offset = first * MPI_Offset{sizeof(int)};
        void* data = blocks.emplace_back(count, writes ? first : -1, kind).data();
        writes ? MPI_File_iwrite_at_all(file, offset, data, count, MPI_INT, &requests[call])
               : MPI_File_iread_at_all(file, offset, data, count, MPI_INT, &requests[call]);
      }
      MPI_Irecv(in.data(), large, MPI_INT, rank, 0, MPI_COMM_WORLD, &requests[calls]);
      MPI_Isend(out.data(), large, MPI_INT, rank, 0, MPI_COMM_WORLD, &requests[calls + 1]);
      MPI_Waitall(calls + 2, requests.data(), MPI_STATUSES_IGNORE);
      MPI_File_sync(file);
      MPI_Barrier(MPI_COMM_WORLD);
      for (int call = 0; call < calls; ++call) EXPECT(blocks[call].count_from((rank * calls + call) * count));
      EXPECT(in.count_from(rank));
    }
    MPI_File_close(&file);
  }
  MPI_Info_free(&hints);
}
