// Large nonblocking collectives across nodes, mostly in a program with one thread. Any number of ranks from two.
#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <random>
#include <thread>
#include <utility>

#include "programs/buffers/scenarios/scenario.hpp"

namespace {

constexpr int one_mebibyte = 1 << 18;
constexpr int few = 4096;

struct Largest {
  Largest(MPI_Comm comm, int count, Kind kind = Kind::plain) : ints(count, rank, kind) {
    MPI_Iallreduce(MPI_IN_PLACE, ints.data(), count, MPI_INT, MPI_MAX, comm, &request);
  }
  void test_until_complete() {
    for (int done = 0; done == 0;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    wait();
  }
  void wait() {
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(ints.count_from(ranks - 1));
  }

  Ints ints;
  MPI_Request request = MPI_REQUEST_NULL;
};

MPI_Comm new_communicator() {
  MPI_Comm comm{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  return comm;
}

/// Its ranks have agreed, in one hierarchical call.
MPI_Comm agreed_communicator(int count) {
  MPI_Comm comm = new_communicator();
  const Ints ints(count, rank);
  MPI_Allreduce(MPI_IN_PLACE, ints.data(), count, MPI_INT, MPI_MAX, comm);
  return comm;
}

void meet_on_the_host() {
  int one = 1;
  MPI_Allreduce(MPI_IN_PLACE, &one, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  EXPECT(one == ranks);
}

void join_halves() {
  static MPI_Comm half = [] {
    MPI_Comm made{};
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &made);
    return made;
  }();
  MPI_Comm joined{};
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &joined);
  MPI_Comm_free(&joined);
}

/// Each rank completes them in its own order and ways, and meets the others somewhere in between.
void end_calls_in_any_order(const std::array<MPI_Comm, 2>& comms, std::mt19937& shared, std::mt19937& own) {
  std::deque<Largest> calls;
  std::vector<MPI_Request> left;
  for (unsigned more = 1 + shared() % 4; more > 0; --more) {
    Largest& call = calls.emplace_back(comms[shared() % 4 / 3], few, own() % 4 == 0 ? Kind::host : Kind::plain);
    left.push_back(std::exchange(call.request, MPI_REQUEST_NULL));
  }
  std::ranges::shuffle(left, own);
  const bool may_wait_for_any = shared() % 2 == 0;
  bool has_to_meet = shared() % 3 == 0;
  while (!left.empty() || has_to_meet) {
    const unsigned way = own() % 8;
    const int some = left.empty() ? 0 : 1 + static_cast<int>(own() % left.size());
    int found = 0;
    if (way < 2 && std::exchange(has_to_meet, false)) meet_on_the_host();
    if (way == 2) MPI_Testall(some, left.data(), &found, MPI_STATUSES_IGNORE);
    if (way == 3 && may_wait_for_any) MPI_Waitany(some, left.data(), &found, MPI_STATUS_IGNORE);
    if (way > 3) MPI_Waitall(some, left.data(), MPI_STATUSES_IGNORE);
    std::erase(left, MPI_REQUEST_NULL);
  }
  for (Largest& call : calls) call.wait();
}

}  // namespace

// Seven are hierarchical, with the one in which the ranks agree. The last is staged.
SCENARIO(waits_carry_collectives) {
  MPI_Comm comm = agreed_communicator(one_mebibyte);
  Largest(comm, one_mebibyte).wait();

  Largest first(comm, one_mebibyte);
  Largest second(comm, one_mebibyte, rank == 0 ? Kind::host : Kind::pooled);
  Largest third(comm, one_mebibyte);
  for (Largest* each : rank % 2 == 0 ? std::array{&first, &second, &third} : std::array{&third, &first, &second})
    each->wait();

  Largest fourth(comm, one_mebibyte);
  Largest fifth(comm, one_mebibyte);
  int from_left = -1;
  std::array<MPI_Request, 4> requests{std::exchange(fourth.request, MPI_REQUEST_NULL),
                                      std::exchange(fifth.request, MPI_REQUEST_NULL)};
  MPI_Irecv(&from_left, 1, MPI_INT, (rank + ranks - 1) % ranks, 0, comm, &requests[2]);
  MPI_Isend(&rank, 1, MPI_INT, (rank + 1) % ranks, 0, comm, &requests[3]);
  MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
  fourth.wait();
  fifth.wait();
  EXPECT(from_left == (rank + ranks - 1) % ranks);

  Largest tested(comm, one_mebibyte);
  for (int done = rank; done == 0;) MPI_Test(&tested.request, &done, MPI_STATUS_IGNORE);
  tested.wait();
  MPI_Comm_free(&comm);
}

// The first is staged, and the other two are hierarchical.
SCENARIO(ranks_agree_in_a_small_allreduce) {
  MPI_Comm comm = new_communicator();
  for (int round = 0; round < 3; ++round) {
    Largest call(comm, one_mebibyte);
    round == 0 ? call.test_until_complete() : call.wait();
    meet_on_the_host();
    const Ints one(1, rank, rank == 0 ? Kind::plain : Kind::host);
    MPI_Allreduce(MPI_IN_PLACE, one.data(), 1, MPI_INT, MPI_MAX, comm);
    EXPECT(one.count_from(ranks - 1));
  }
  MPI_Comm_free(&comm);
}

// The first is staged, and the other two are hierarchical.
SCENARIO(ranks_agree_in_a_wait) {
  MPI_Comm comm = new_communicator();
  for (int round = 0; round < 3; ++round) Largest(comm, one_mebibyte).wait();
  MPI_Comm_free(&comm);
}

// As a framework sums its gradients. The first step's three calls are staged, and the second's are hierarchical.
SCENARIO(ranks_agree_with_several_calls_in_flight) {
  MPI_Comm comm = new_communicator();
  for (int step = 0; step < 2; ++step) {
    std::deque<Largest> calls;
    for (int bucket = 0; bucket < 3; ++bucket) calls.emplace_back(comm, one_mebibyte);
    if (rank == 0) calls.back().wait();
    for (Largest& call : calls) call.wait();
  }
  MPI_Comm_free(&comm);
}

// As with mpi4py, which asks for them.
SCENARIO(threads_are_provided) {
  int level = 0;
  MPI_Query_thread(&level);
  EXPECT(level == MPI_THREAD_MULTIPLE);
}

// The first rank's first thread calls nothing until the other has heard that the last rank's wait has ended.
static void listen_beside_a_call(bool listens_first) {
  MPI_Comm comm = new_communicator();
  std::thread listener;
  const auto listen = [&] {
    if (rank != 0) return;
    listener = std::thread([] { MPI_Recv(nullptr, 0, MPI_INT, ranks - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); });
    usleep(50000);
  };
  if (listens_first) listen();
  Largest call(comm, one_mebibyte);
  if (!listens_first) listen();
  if (rank == 0) listener.join();
  call.wait();
  if (rank == ranks - 1) MPI_Send(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
  Largest(comm, one_mebibyte).wait();
  MPI_Comm_free(&comm);
}
SCENARIO(threads_listen_before_a_call) { listen_beside_a_call(true); }
SCENARIO(threads_listen_after_a_call) { listen_beside_a_call(false); }

// The first rank starts the second call while it waits for the first, which the others start only after that.
SCENARIO(threads_start_a_call_during_a_vote) {
  MPI_Comm comm = new_communicator();
  if (rank != 0) MPI_Barrier(MPI_COMM_WORLD);
  Largest first(comm, one_mebibyte);
  std::thread other([&] {
    if (rank != 0) return;
    usleep(50000);
    Largest second(comm, one_mebibyte);
    MPI_Barrier(MPI_COMM_WORLD);
    second.wait();
  });
  first.wait();
  other.join();
  if (rank != 0) Largest(comm, one_mebibyte).wait();
  MPI_Barrier(comm);
  Largest(comm, one_mebibyte).wait();
  MPI_Comm_free(&comm);
}

// The first rank does something else before it waits, and the others after.
SCENARIO(no_call_is_held_up_by_a_vote) {
  const auto beside = [](const std::function<void(MPI_Comm)>& other_work) {
    MPI_Comm comm = new_communicator();
    for (int round = 0; round < 2; ++round) {
      Largest call(comm, one_mebibyte);
      if (rank != 0) call.wait();
      other_work(comm);
      call.wait();
    }
    MPI_Comm_free(&comm);
  };
  beside([](MPI_Comm) { meet_on_the_host(); });
  beside([](MPI_Comm comm) { MPI_Barrier(comm); });
  beside([](MPI_Comm comm) { Largest(comm, 1, Kind::host).wait(); });
  beside([](MPI_Comm) { Largest(MPI_COMM_WORLD, one_mebibyte).wait(); });
  beside([](MPI_Comm comm) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibarrier(comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  });
  beside([](MPI_Comm comm) {
    MPI_Comm copy{};
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_idup(comm, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&copy);
  });
}

// The first is hierarchical. The second is staged, since a rank tests it.
SCENARIO(a_deferred_call_keeps_its_counts) {
  MPI_Comm comm = agreed_communicator(one_mebibyte);
  const int share = one_mebibyte / ranks;
  const int first = rank == 0 ? 0 : rank * share + 1;
  for (const bool is_tested : {false, true}) {
    std::vector<int> counts(ranks, share);
    ++counts.front();
    --counts.back();
    const int own = counts[rank];
    const Ints out(one_mebibyte, rank);
    const Ints in(own, -1);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ireduce_scatter(out.data(), in.data(), counts.data(), MPI_INT, MPI_MIN, comm, &request);
    std::ranges::fill(counts, 0);
    for (int done = is_tested ? rank : 1; done == 0;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(in.count_from(first));
  }
  MPI_Comm_free(&comm);
}

// The first rank sits in each of these until the others have finished.
SCENARIO(a_deferred_call_ends_while_a_rank_is_elsewhere) {
  MPI_Comm comm = agreed_communicator(one_mebibyte);
  const auto hear_from_the_last = [] {
    if (rank == ranks - 1) MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    int last = 0;
    if (rank == 0) MPI_Recv(&last, 1, MPI_INT, ranks - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  };
  join_halves();
  for (const auto& elsewhere :
       std::array<std::function<void()>, 3>{meet_on_the_host, hear_from_the_last, join_halves}) {
    Largest call(comm, one_mebibyte);
    if (rank != 0) call.wait();
    elsewhere();
    call.wait();
  }

  // The message comes only after the later call, for which the first rank does not wait yet.
  Largest earlier(comm, one_mebibyte);
  Largest later(comm, one_mebibyte);
  int last = 0;
  std::array<MPI_Request, 2> requests{std::exchange(earlier.request, MPI_REQUEST_NULL), MPI_REQUEST_NULL};
  if (rank == 0) MPI_Irecv(&last, 1, MPI_INT, ranks - 1, 0, comm, &requests[1]);
  if (rank != 0) later.wait();
  if (rank == ranks - 1) MPI_Send(&rank, 1, MPI_INT, 0, 0, comm);
  MPI_Waitall(requests.size(), requests.data(), MPI_STATUSES_IGNORE);
  MPI_Comm_free(&comm);
  earlier.wait();
  later.wait();
}

SCENARIO(deferred_calls_end_in_any_order) {
  std::array comms{agreed_communicator(few), agreed_communicator(few)};
  std::mt19937 shared(1);
  std::mt19937 own(rank + 2);
  for (int round = 0; round < 60; ++round) end_calls_in_any_order(comms, shared, own);
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

SCENARIO(calls_end_in_any_order_before_ranks_have_agreed) {
  std::mt19937 shared(1);
  std::mt19937 own(rank + 2);
  for (int round = 0; round < 30; ++round) {
    std::array comms{new_communicator(), new_communicator()};
    for (int step = 0; step < 3; ++step) end_calls_in_any_order(comms, shared, own);
    // Whatever came before, the ranks agree in the first of these at the latest.
    for (int call = 0; call < 2 && round % 2 == 0; ++call) Largest(comms[0], few).wait();
    for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
  }
}
