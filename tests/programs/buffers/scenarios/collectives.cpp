// Collectives on which the members agree. Any number of ranks from two.
#include <algorithm>
#include <array>
#include <numeric>

#include "programs/buffers/scenarios/scenario.hpp"

namespace {

void take_maximum(MPI_Comm comm, int count = large / 10) {
  const Ints ints(count, rank);
  MPI_Allreduce(MPI_IN_PLACE, ints.data(), count, MPI_INT, MPI_MAX, comm);
  EXPECT(ints.count_from(ranks - 1));
}

}  // namespace

// The sum of these depends on the order in which it is taken.
SCENARIO(reductions_repeat_their_bits) {
  for (const int count : {3, 100003}) {
    std::vector<float> values(count);
    for (int index = 0; index < count; ++index)
      values[index] = 1.0F / static_cast<float>(1 + (index * 7 + rank * 13) % 97);
    const Memory out(Kind::plain, count * sizeof(float));
    const Memory in(Kind::plain, count * sizeof(float));
    out.write(values);
    std::vector<float> first;
    for (int round = 0; round < 4; ++round) {
      in.write(values);
      MPI_Allreduce(out.data(), in.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
      if (round == 0) first = in.read<float>();
      MPI_Bcast(first.data(), count, MPI_FLOAT, 0, MPI_COMM_WORLD);
      EXPECT(in.read<float>() == first);
    }
    if (rank == 0)
      std::printf("bits %zx\n",
                  std::hash<std::string_view>{}({reinterpret_cast<char*>(first.data()), count * sizeof(float)}));
  }
}

// Some or all members have host memory for a while.
SCENARIO(collectives_change_memory) {
  for (int round = 0; round < 45; ++round) {
    const bool on_host = round % 22 > 2 && (round < 22 || rank == 0);
    const Ints ints(large / 10, rank, on_host ? Kind::host : Kind::plain);
    MPI_Allreduce(MPI_IN_PLACE, ints.data(), large / 10, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    EXPECT(ints.count_from(ranks - 1));
  }
}

// The standard lets this hang, but MPIs do not if the root is the first rank. It runs ahead from the first call on.
SCENARIO(small_broadcasts_wait_for_nobody) {
  MPI_Comm comm{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  for (int burst = 0; burst < 4; ++burst) {
    const Ints ints(burst < 2 ? small : 600, -1);
    if (rank != 0) MPI_Recv(nullptr, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    for (int round = 0; round < 5; ++round) {
      if (rank == 0) ints.write(counting(ints.count(), round + burst));
      MPI_Bcast(ints.data(), ints.count(), MPI_INT, 0, comm);
      EXPECT(ints.count_from(round + burst));
    }
    for (int other = 1; rank == 0 && other < ranks; ++other) MPI_Send(nullptr, 0, MPI_INT, other, 0, comm);
    take_maximum(comm);
  }
  MPI_Comm_free(&comm);
}

// The standard lets ranks start persistent collectives in different orders.
SCENARIO(persistent_collectives_start_in_any_order) {
  using Init = int (*)(const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info, MPI_Request*);
  void* const standard = dlsym(RTLD_DEFAULT, "MPI_Allreduce_init");
  const auto init = reinterpret_cast<Init>(standard != nullptr ? standard : dlsym(RTLD_DEFAULT, "MPIX_Allreduce_init"));
  const std::array<Ints, 2> ints{Ints(large / 10, 0), Ints(large / 10, 0, Kind::pooled)};
  std::array<MPI_Request, 2> requests{};
  init(MPI_IN_PLACE, ints[0].data(), large / 10, MPI_INT, MPI_MAX, MPI_COMM_WORLD, MPI_INFO_NULL, requests.data());
  init(MPI_IN_PLACE, ints[1].data(), large / 10, MPI_INT, MPI_MIN, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
  for (int round = 0; round < 3; ++round) {
    for (const Ints& each : ints) each.write(counting(large / 10, round + rank));
    MPI_Start(&requests[rank % 2]);
    MPI_Start(&requests[1 - rank % 2]);
    for (int done = 0; round == 1 && done == 0;) MPI_Testall(2, requests.data(), &done, MPI_STATUSES_IGNORE);
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT(ints[0].count_from(round + ranks - 1) && ints[1].count_from(round));
  }
  int index = 0;
  MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE);
  MPI_Wait(requests.data(), MPI_STATUS_IGNORE);
  EXPECT(index == MPI_UNDEFINED && requests[0] != MPI_REQUEST_NULL && requests[1] != MPI_REQUEST_NULL);
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

// Only one rank makes the faulty calls, and the later ones still meet.
SCENARIO(rejected_collectives_do_not_count) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  for (const Kind kind : {Kind::host, Kind::plain}) {
    const Ints ints(middle, 0, kind);
    if (rank == 0) EXPECT(class_of(MPI_Bcast(ints.data(), middle, MPI_INT, ranks, MPI_COMM_WORLD)) == MPI_ERR_ROOT);
    int word = 0;
    MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    take_maximum(MPI_COMM_WORLD);
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

// The first rank is in the collective before the last can come, and has to answer its send from there.
SCENARIO(messages_move_while_a_team_agrees) {
  take_maximum(MPI_COMM_WORLD);
  int word = rank;
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Irecv(&word, 1, MPI_INT, ranks - 1, 0, MPI_COMM_WORLD, &request);
  if (rank == ranks - 1) MPI_Ssend(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  take_maximum(MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(rank != 0 || word == ranks - 1);
}

SCENARIO(countless_communicators) {
  std::vector<MPI_Comm> comms(1100);
  const Ints ints(middle, rank);
  for (MPI_Comm& comm : comms) {
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Allreduce(MPI_IN_PLACE, ints.data(), middle, MPI_INT, MPI_MAX, comm);
  }
  EXPECT(ints.count_from(ranks - 1));
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
  MPI_Comm_dup(MPI_COMM_WORLD, comms.data());
  take_maximum(comms[0], middle);
  MPI_Comm_free(comms.data());
}

// MPIs differ in what they make of an overflow, and some by the length of the buffer.
SCENARIO(narrow_sums_overflow_as_on_the_host) {
  const std::vector<char> bytes(size_t{256} << 10, 100);
  for (MPI_Datatype type : {MPI_INT8_T, MPI_UINT8_T, MPI_INT16_T, MPI_UINT16_T, MPI_INT32_T}) {
    int size = 0;
    MPI_Type_size(type, &size);
    const auto sum_in = [&](Kind kind) {
      const Memory memory(kind, bytes.size());
      memory.write(bytes);
      for (int round = 0; round < 2; ++round) {
        MPI_Allreduce(MPI_IN_PLACE, memory.data(), static_cast<int>(bytes.size()) / size, type, MPI_SUM,
                      MPI_COMM_WORLD);
      }
      return memory.read<char>();
    };
    EXPECT(sum_in(Kind::plain) == sum_in(Kind::host));
  }
}

namespace {

template <class Call>
void move_blocks(int sent_blocks, int received_blocks, Call call) {
  const Ints out(sent_blocks * large, 0);
  const Ints in(received_blocks * large, 0);
  for (int round = 0; round < 3; ++round) {
    out.write(counting(out.count(), 100 * rank + round));
    in.write(counting(in.count(), rank == 0 ? round : -9));
    const int offset = call(out.data(), in.data());
    for (int block = 0; block < received_blocks; ++block)
      EXPECT(in.read<int>(sizeof(int) * block * large, large) == counting(large, 100 * block + round + offset));
  }
}

}  // namespace

SCENARIO(broadcasts) {
  move_blocks(1, 1, [](void*, void* in) { return MPI_Bcast(in, large, MPI_INT, 0, MPI_COMM_WORLD); });
}

SCENARIO(allgathers) {
  move_blocks(1, ranks, [](void* out, void* in) {
    return MPI_Allgather(out, large, MPI_INT, in, large, MPI_INT, MPI_COMM_WORLD);
  });
}

SCENARIO(alltoalls) {
  move_blocks(ranks, ranks, [](void* out, void* in) {
    MPI_Alltoall(out, large, MPI_INT, in, large, MPI_INT, MPI_COMM_WORLD);
    return rank * large;
  });
}

// Each rank sends to each other, and then all take part in collectives.
SCENARIO(every_pair_of_ranks) {
  for (int round = 0; round < 2; ++round) {
    for (int pair = 0; pair < ranks * ranks; ++pair) {
      const int from = pair / ranks;
      const int to = pair % ranks;
      if (from == to) continue;
      const Ints ints(large, rank == from ? pair : -1);
      MPI_Request request = MPI_REQUEST_NULL;
      if (rank == from) MPI_Isend(ints.data(), large, MPI_INT, to, 0, MPI_COMM_WORLD, &request);
      if (rank == to) MPI_Recv(ints.data(), large, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      // The sender looks only now, so that a slow receiver cannot lose zero-copy.
      MPI_Barrier(MPI_COMM_WORLD);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      EXPECT(rank != to || ints.count_from(pair));
    }
    take_maximum(MPI_COMM_WORLD);
  }
}

// mpi4py's tests count on that.
SCENARIO(a_reduce_scatter_in_place_leaves_the_rest) {
  for (const Kind kind : {Kind::plain, Kind::pooled}) {
    for (const int growth : {0, 1, -1}) {
      for (const int unit : {1, middle}) {
        std::vector<int> counts(ranks);
        for (int peer = 0; peer < ranks; ++peer)
          counts[peer] = unit * (growth < 0 ? std::max(ranks - 1, 1) - peer : 1 + growth * peer * peer);
        const Ints ints(std::reduce(counts.begin(), counts.end()), rank, kind);
        MPI_Reduce_scatter(MPI_IN_PLACE, ints.data(), counts.data(), MPI_INT, MPI_MIN, MPI_COMM_WORLD);
        std::vector<int> expected = counting(ints.count(), rank);
        std::ranges::copy(counting(counts[rank], std::reduce(counts.begin(), counts.begin() + rank)), expected.begin());
        EXPECT(ints.read<int>() == expected);
      }
    }
  }
}
