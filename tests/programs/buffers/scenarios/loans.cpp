// Sends whose receiver reads the sender's own GPU memory. Two ranks.
#include <unistd.h>

#include <array>
#include <memory>

#include "programs/buffers/scenarios/scenario.hpp"

// Where the MPI cannot read another process, a large host message moves only while its sender is in the MPI.
SCENARIO(loans_between_host_messages) {
  const std::array<Ints, 4> all{Ints(large / 8, rank == 0 ? 0 : -9, Kind::host), Ints(8 * large, rank == 0 ? 1 : -9),
                                Ints(8 * large, rank == 0 ? 2 : -9, Kind::host), Ints(large, rank == 0 ? 3 : -9)};
  std::array<MPI_Request, 4> requests{};
  for (int at = 0; at < 4; ++at) {
    const int count = static_cast<int>(all[at].size() / sizeof(int));
    rank == 0 ? MPI_Isend(all[at].data(), count, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[at])
              : MPI_Irecv(all[at].data(), count, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[at]);
  }
  // The receiver has matched all four by the time that any can move.
  if (rank == 0) usleep(100000);
  for (int at = 0; at < 4; ++at) MPI_Wait(&requests[rank == 0 ? at : 3 - at], MPI_STATUS_IGNORE);
  for (int at = 0; at < 4; ++at) EXPECT(all[at].count_from(at));
}
