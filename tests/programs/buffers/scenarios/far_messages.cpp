// Messages that cross between nodes in pieces, from rank 0 to rank 1. Each scenario has tags of its own, since an empty
// message ends the pipelining of its tag.
#include <array>
#include <future>
#include <optional>
#include <thread>

#include "programs/buffers/scenarios/endless_kernel.hpp"
#include "programs/buffers/scenarios/shared_stage.hpp"

namespace {

/// Holds the copies of `send` back, so that a waiting receiver is in time to accept its pieces.
template <class Send>
void slowly(Send send) {
  const EndlessKernel kernel(CU_STREAM_LEGACY);
  const auto ending = std::async(std::launch::async, [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(150));
    kernel.end();
  });
  send();
}

void send_slowly(const Ints& ints, int tag) {
  slowly([&] { MPI_Send(ints.data(), ints.count(), MPI_INT, 1, tag, MPI_COMM_WORLD); });
}

MPI_Request start_receiving(const Ints& ints, int tag) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(ints.data(), ints.count(), MPI_INT, 0, tag, MPI_COMM_WORLD, &request);
  return request;
}

int ints_in(const MPI_Status& status) {
  int count = 0;
  MPI_Get_count(&status, MPI_INT, &count);
  return count;
}

void print_most_pinned() {
  long pinned = static_cast<long>(stand_in_figure("fake_cuda_most_pinned_bytes"));
  MPI_Allreduce(MPI_IN_PLACE, &pinned, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
  if (rank == 0) std::printf("pinned %ld\n", pinned);
}

/// The receive that accepts the pieces has matched an earlier message, so they are left for whatever comes next.
void leave_pieces_unclaimed(const Ints& sent, int tag) {
  if (rank == 0) {
    const Ints first(small, 3, Kind::host);
    pass_on(first, small, tag);
    MPI_Request request = MPI_REQUEST_NULL;
    slowly([&] { MPI_Isend(sent.data(), sent.count(), MPI_INT, 1, tag, MPI_COMM_WORLD, &request); });
    MPI_Send(first.data(), 1, MPI_INT, 1, tag + 1000, MPI_COMM_WORLD);
    MPI_Request_free(&request);
    return;
  }
  const Ints room(sent.count(), -1);
  const Ints signal(1, -1, Kind::host);
  MPI_Request accepting = start_receiving(room, tag);
  pass_on(signal, 1, tag + 1000);
  MPI_Status status{};
  MPI_Wait(&accepting, &status);
  EXPECT(ints_in(status) == small && room.read<int>(0, small) == counting(small, 3));
}

}  // namespace

SCENARIO(pieces_in_each_mode) {
  for (const auto send : {MPI_Send, MPI_Ssend}) {
    const Ints ints(large + 1, rank == 0 ? 7 : -1);
    MPI_Status status{};
    if (rank == 0) slowly([&] { send(ints.data(), ints.count(), MPI_INT, 1, 101, MPI_COMM_WORLD); });
    if (rank == 1) MPI_Recv(ints.data(), ints.count(), MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    EXPECT(ints.count_from(7));
    EXPECT(rank == 0 || (ints_in(status) == ints.count() && status.MPI_SOURCE == 0 && status.MPI_TAG == 101));
  }
  const Ints out(2 * large, rank, Kind::pooled);
  const Ints in(large, -1);
  MPI_Datatype every_other{};
  MPI_Type_vector(large, 1, 2, MPI_INT, &every_other);
  MPI_Type_commit(&every_other);
  slowly([&] {
    MPI_Sendrecv(out.data(), 1, every_other, 1 - rank, 101, in.data(), large, MPI_INT, 1 - rank, 101, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
  });
  MPI_Type_free(&every_other);
  std::vector<int> expected = counting(large, 0);
  for (int& value : expected) value = 2 * value + 1 - rank;
  EXPECT(in.read<int>() == expected);
}

// The receives are completed from the last to the first.
SCENARIO(pieces_keep_their_place_among_other_messages) {
  constexpr std::array counts{large, small, large + 1, 0, large + 2};
  std::vector<std::unique_ptr<Ints>> buffers;
  std::vector<MPI_Request> requests;
  for (const int count : counts) {
    const Ints& ints = *buffers.emplace_back(std::make_unique<Ints>(large + 2, rank == 0 ? count : -1));
    if (rank == 0) slowly([&] { pass_on(ints, count, 102); });
    if (rank == 1) requests.push_back(start_receiving(ints, 102));
  }
  for (size_t index = requests.size(); index-- > 0;) {
    MPI_Status status{};
    MPI_Wait(&requests[index], &status);
    const int count = counts[index];
    EXPECT(ints_in(status) == count && (count == 0 || buffers[index]->read<int>(0, count) == counting(count, count)));
  }
}

SCENARIO(pieces_are_probed_and_truncated) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const Ints sent(large, 7);
  for (const int way : {0, 1, 2}) {
    leave_pieces_unclaimed(sent, 103);
    const Ints ints(large, -1, way == 0 ? Kind::host : Kind::plain);
    MPI_Status status{};
    MPI_Message message{};
    if (rank == 1)
      way == 1 ? MPI_Mprobe(0, 103, MPI_COMM_WORLD, &message, &status) : MPI_Probe(0, 103, MPI_COMM_WORLD, &status);
    EXPECT(rank == 0 || ints_in(status) == large);
    if (rank == 1 && way == 0) pass_on(ints, large, 103);
    if (rank == 1 && way == 1) MPI_Mrecv(ints.data(), large, MPI_INT, &message, &status);
    if (rank == 1 && way == 2) {
      EXPECT(class_of(MPI_Recv(ints.data(), middle, MPI_INT, 0, 103, MPI_COMM_WORLD, &status)) == MPI_ERR_TRUNCATE);
      EXPECT(ints.read<int>(middle * sizeof(int), 1)[0] == middle - 1);
    }
    EXPECT(rank == 0 || way == 2 || ints.count_from(7));
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

// The receiver accepts in a test, and then sits in a call that gpurun does not poll in.
SCENARIO(pieces_arrive_while_both_ranks_are_elsewhere) {
  const Ints ints(4 * large, rank == 0 ? 7 : -1);
  MPI_Request request = rank == 1 ? start_receiving(ints, 104) : MPI_REQUEST_NULL;
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) send_slowly(ints, 104);
  int complete = 0;
  for (const double end = MPI_Wtime() + 0.1; rank == 1 && MPI_Wtime() < end;)
    MPI_Test(&request, &complete, MPI_STATUS_IGNORE);
  MPI_Comm part{};
  MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &part);
  MPI_Comm_free(&part);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(ints.count_from(7));
}

SCENARIO(threads_send_in_pieces) {
  const auto exchange = [](int tag) {
    for (int round = 0; round < 5; ++round) {
      const Ints out(large, rank + tag + round);
      const Ints in(large, -1);
      MPI_Sendrecv(out.data(), large, MPI_INT, 1 - rank, tag, in.data(), large, MPI_INT, 1 - rank, tag, MPI_COMM_WORLD,
                   MPI_STATUS_IGNORE);
      EXPECT(in.count_from(1 - rank + tag + round));
    }
  };
  const std::jthread other(exchange, 105);
  exchange(106);
}

SCENARIO(a_huge_message_takes_a_few_buffers) {
  const Ints ints(20 * large, rank == 0 ? 7 : -1);
  MPI_Barrier(MPI_COMM_WORLD);
  rank == 0 ? send_slowly(ints, 107) : pass_on(ints, ints.count(), 107);
  EXPECT(ints.count_from(7));
  print_most_pinned();
}

SCENARIO(a_huge_exchange_takes_a_few_buffers) {
  const Ints out(20 * large, rank);
  const Ints in(20 * large, -1);
  MPI_Barrier(MPI_COMM_WORLD);
  slowly([&] {
    MPI_Sendrecv(out.data(), out.count(), MPI_INT, 1 - rank, 110, in.data(), in.count(), MPI_INT, 1 - rank, 110,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  });
  EXPECT(in.count_from(1 - rank));
  print_most_pinned();
}

// For a small buffers.pool_limit. The receiver accepts in a test, and then computes until the send has returned.
SCENARIO(a_nonblocking_send_beyond_the_pool_returns_alone) {
  SharedStage stage;
  const Ints ints(20 * large, rank == 0 ? 7 : -1);
  MPI_Request request = rank == 1 ? start_receiving(ints, 113) : MPI_REQUEST_NULL;
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    slowly([&] { MPI_Isend(ints.data(), ints.count(), MPI_INT, 1, 113, MPI_COMM_WORLD, &request); });
    stage.reach(1);
  }
  int complete = 0;
  for (const double end = MPI_Wtime() + 0.1; rank == 1 && MPI_Wtime() < end;)
    MPI_Test(&request, &complete, MPI_STATUS_IGNORE);
  stage.compute_until(1);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(ints.count_from(7));
}

// The second start finds no receiver and goes whole. The last is freed before its end.
SCENARIO(persistent_sends_go_in_pieces) {
  const Ints ints(large, -1);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Send_init(ints.data(), large, MPI_INT, 1, 111, MPI_COMM_WORLD, &request);
  if (rank == 1) MPI_Recv_init(ints.data(), large, MPI_INT, 0, 111, MPI_COMM_WORLD, &request);
  for (int round = 0; round < 4; ++round) {
    if (rank == 0) ints.write(counting(large, round));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) slowly([&] { MPI_Start(&request); });
    if (round == 1) MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) MPI_Start(&request);
    MPI_Status status{};
    if (rank == 1 || round < 3) MPI_Wait(&request, &status);
    EXPECT(ints.count_from(round) && (rank == 0 || ints_in(status) == large));
  }
  MPI_Request_free(&request);
  MPI_Barrier(MPI_COMM_WORLD);
}

SCENARIO(a_failed_piece_spoils_only_its_own_message) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  for (const int failing : {1, -1, 0, -1}) {
    const Ints ints(large, rank == 0 ? failing : -9);
    int code = MPI_SUCCESS;
    const auto pass = [&] {
      gpu::fail("cuMemcpyAsync", rank == failing ? 1 : 0);
      code = rank == 0 ? MPI_Send(ints.data(), large, MPI_INT, 1, 108, MPI_COMM_WORLD) : MPI_SUCCESS;
    };
    rank == 0 ? slowly(pass) : pass();
    // A send that fails before its offer is accepted sends nothing.
    if (code != MPI_SUCCESS) MPI_Send(&code, 1, MPI_INT, 1, 109, MPI_COMM_WORLD);
    MPI_Status status{};
    if (rank == 1) code = MPI_Recv(ints.data(), large, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    if (rank == 1 && failing == 0 && status.MPI_TAG == 108)
      MPI_Recv(&status.MPI_ERROR, 1, MPI_INT, 0, 109, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT(rank != failing || code != MPI_SUCCESS);
    EXPECT(code != MPI_SUCCESS || status.MPI_TAG == 109 || ints.count_from(failing));
    EXPECT(failing >= 0 || code == MPI_SUCCESS);
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}
