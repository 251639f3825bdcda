// What messages mean, whichever way their payloads go. Two ranks, unless a scenario says otherwise.
#include <unistd.h>

#include <array>
#include <memory>
#include <thread>
#include <utility>

#include "programs/buffers/scenarios/scenario.hpp"
#include "programs/buffers/subarray_halo.hpp"

namespace {

void split_and_free() {
  MPI_Comm part{};
  MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &part);
  MPI_Comm_free(&part);
}

std::vector<int> handled;
void note_error(MPI_Comm*, int* code, ...) { handled.push_back(class_of(*code)); }

}  // namespace

SCENARIO(each_size) {
  for (const int count : {small, middle, large}) {
    const Ints ints(count, rank == 0 ? 7 : -1);
    pass_on(ints, count);
    EXPECT(ints.count_from(7));
  }
}

SCENARIO(messages_of_a_mebibyte) {
  constexpr int count = (1 << 20) / sizeof(int);
  const Ints ints(count, rank == 0 ? 7 : -1);
  for (int round = 0; round < 3; ++round) pass_on(ints, count);
  EXPECT(ints.count_from(7));
}

SCENARIO(two_bursts_of_four_mebibytes) {
  constexpr int count = (1 << 20) / sizeof(int);
  const Ints ints(4 * count, rank == 0 ? 7 : -1);
  // Only then does a rank know whether the other shares its GPU.
  MPI_Allreduce(MPI_IN_PLACE, ints.data(), 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  for (int round = 0; round < 2; ++round) {
    std::vector<MPI_Request> requests(4, MPI_REQUEST_NULL);
    for (int part = 0; part < 4; ++part) {
      int* start = ints.data<int>() + ptrdiff_t{part} * count;
      rank == 0 ? MPI_Isend(start, count, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[part])
                : MPI_Recv(start, count, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
  }
  EXPECT(ints.count_from(7));
}

// The paths that these take do not depend on timing.
SCENARIO(each_path) {
  for (const int count : {small, middle, large}) {
    const Ints ints(count, rank == 0 ? count : -1);
    count == large ? pass_on_patiently(ints, count) : pass_on(ints, count);
    EXPECT(ints.count_from(count));
  }
}

// Any number of ranks. Those at the ends have requests that are complete from the start.
SCENARIO(halo_on_an_open_line) {
  const int before = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int after = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
  for (const int count : {small, middle, large}) {
    const Ints own(count, rank);
    const Ints from_before(count, -1);
    const Ints from_after(count, ranks);
    for (int step = 0; step < 3; ++step) {
      std::array<MPI_Request, 4> requests{};
      MPI_Irecv(from_before.data(), count, MPI_INT, before, 0, MPI_COMM_WORLD, requests.data());
      MPI_Irecv(from_after.data(), count, MPI_INT, after, 1, MPI_COMM_WORLD, &requests[1]);
      MPI_Isend(own.data(), count, MPI_INT, before, 1, MPI_COMM_WORLD, &requests[2]);
      MPI_Isend(own.data(), count, MPI_INT, after, 0, MPI_COMM_WORLD, &requests[3]);
      MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
      EXPECT(from_before.count_from(rank - 1) && from_after.count_from(rank + 1));
    }
  }
}

SCENARIO(a_halo_of_subarrays) {
  gpu::select(gpu::own());
  for (const int side : {3, 12, 70}) {
    const SubarrayHalo halo(side, MPI_INT);
    const int cells = side * side * side;
    const Ints in(cells, 0);
    const Ints out(cells, 0);
    for (int step = 0; step < 4; ++step) {
      const std::vector<int> values = counting(cells, 1000000 * rank + step);
      std::vector<int> expected = in.read<int>();
      out.write(values);
      GPU_CALL(cuStreamSynchronize, CU_STREAM_LEGACY);
      halo.exchange(values.data(), expected.data(), 1 - rank, 1 - rank, MPI_COMM_WORLD);
      halo.exchange(out.data(), in.data(), 1 - rank, 1 - rank, MPI_COMM_WORLD);
      EXPECT(in.read<int>() == expected);
    }
  }
}

SCENARIO(receiver_waits_in_another_call) {
  const Ints ints(large, rank == 0 ? 7 : -1);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 1) MPI_Irecv(ints.data(), large, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
  if (rank == 0) pass_on(ints, large);
  if (rank == 0) ints.write(counting(large, 0));
  split_and_free();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(ints.count_from(rank == 0 ? 0 : 7));
}

// The sender waits in another call, too.
SCENARIO(receiver_without_cuda) {
  const bool loaded_by_mpi = driver_is_loaded();
  for (const int count : {large, middle, large}) {
    const Ints ints(count, rank == 0 ? 7 : -1, rank == 0 ? Kind::plain : Kind::host);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) MPI_Isend(ints.data(), count, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    if (rank == 1) pass_on(ints, count);
    split_and_free();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(ints.count_from(7));
  }
  EXPECT(rank == 0 || driver_is_loaded() == loaded_by_mpi);
}

SCENARIO(address_used_again) {
  for (int round = 0; round < 6; ++round) {
    const Ints ints(large, rank == 0 ? round : -1);
    pass_on(ints, large);
    EXPECT(ints.count_from(round));
  }
  if (rank == 1) std::printf("imported %zu\n", stand_in_figure("fake_cuda_imported_bytes"));
}

SCENARIO(many_allocations) {
  std::vector<std::unique_ptr<Ints>> all;
  for (int round = 0; round < 6; ++round) {
    pass_on(*all.emplace_back(std::make_unique<Ints>(large, rank == 0 ? round : -1)), large);
    EXPECT(all.back()->count_from(round));
  }
  if (rank == 1) std::printf("imported %zu\n", stand_in_figure("fake_cuda_imported_bytes"));
}

// Libraries clean up from the callback of an attribute, which MPI_Finalize calls first.
SCENARIO(message_inside_finalize) {
  static constexpr auto show_imports = [](const char* when) {
    if (rank == 1) std::printf("%s %zu\n", when, stand_in_figure("fake_cuda_imported_bytes"));
  };
  const auto clean_up = [](MPI_Comm, int, void*, void*) -> int {
    const Ints ints(large, rank == 0 ? 7 : -1);
    pass_on(ints, large);
    EXPECT(ints.count_from(7));
    show_imports("inside");
    return MPI_SUCCESS;
  };
  pass_on(Ints(large, 0), large);
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, clean_up, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
  std::atexit([] { show_imports("afterwards"); });
}

// More than the bypass has slots for, with empty ones between, completed last to first.
SCENARIO(order_is_kept) {
  constexpr int messages = 900;
  const Ints ints(messages * middle, rank == 0 ? 0 : -messages * middle);
  std::vector<MPI_Request> requests(messages);
  const auto count_of = [](int message) { return std::array{middle, 0, middle - 1, small, 0}[message % 5]; };
  if (rank == 1) split_and_free();
  for (int message = 0; message < messages; ++message) {
    int* place = ints.data<int>() + message * middle;
    rank == 0 ? MPI_Isend(place, count_of(message), MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[message])
              : MPI_Irecv(place, middle, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[message]);
  }
  if (rank == 0) split_and_free();
  for (int message = messages; message-- > 0;) {
    MPI_Status status{};
    int count = 0;
    MPI_Wait(&requests[message], &status);
    if (rank == 0) continue;
    MPI_Get_count(&status, MPI_INT, &count);
    EXPECT(count == count_of(message));
    EXPECT(ints.read<int>(sizeof(int) * message * middle, count) == counting(count, message * middle));
  }
}

SCENARIO(empty_messages_on_countless_tags) {
  const Ints ints(middle, rank == 0 ? 7 : -1);
  for (int tag = 0; tag < 70000; ++tag) pass_on(ints, 0, tag);
  pass_on(ints, middle, 3);
  EXPECT(ints.count_from(7));
}

SCENARIO(receives_fill_each_others_holes) {
  for (const int count : {small, middle, large}) {
    const Ints ints(2 * count, rank == 0 ? 7 : -1);
    MPI_Datatype alternate{};
    MPI_Type_vector(count, 1, 2, MPI_INT, &alternate);
    MPI_Type_commit(&alternate);
    std::array<MPI_Request, 2> requests{};
    for (int half = 0; half < 2; ++half) {
      rank == 0 ? MPI_Isend(ints.data<int>() + half, 1, alternate, 1, half, MPI_COMM_WORLD, &requests[half])
                : MPI_Irecv(ints.data<int>() + half, 1, alternate, 0, half, MPI_COMM_WORLD, &requests[half]);
    }
    // The next type may be given the same handle.
    MPI_Type_free(&alternate);
    MPI_Type_contiguous(3, MPI_CHAR, &alternate);
    MPI_Type_commit(&alternate);
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    MPI_Type_free(&alternate);
    EXPECT(ints.count_from(7));
  }
}

SCENARIO(errors_reach_the_handler_once) {
  MPI_Comm comm{};
  MPI_Errhandler handler{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_create_errhandler(note_error, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  // MPICH raises the errors of requests there.
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  // Since MPICH 4.1, a call returns success once the program's handler has returned.
  const bool returns_errors = MPI_Send(nullptr, 0, MPI_INT, ranks, 0, comm) != MPI_SUCCESS;
  handled.clear();
  const auto fails_with = [&](int code, int error_class) {
    std::vector<int> seen = std::exchange(handled, {});
#ifndef OPEN_MPI
    // MPICH also raises a truncation when gpurun only looks at the receive, as it does while a sender waits.
    if (seen.size() == 2 && seen[0] == MPI_ERR_TRUNCATE) seen.erase(seen.begin());
#endif
    return seen.size() == 1 && (class_of(code) == error_class || (!returns_errors && seen[0] == error_class));
  };
  for (const int count : {small, middle, large}) {
    const Ints ints(count, rank == 0 ? 7 : -1);
    MPI_Datatype uncommitted{};
    MPI_Type_vector(2, 1, 2, MPI_INT, &uncommitted);
    EXPECT(fails_with(MPI_Send(ints.data(), count, MPI_INT, ranks, 0, comm), MPI_ERR_RANK));
    EXPECT(fails_with(MPI_Send(ints.data(), count, MPI_INT, 1 - rank, -5, comm), MPI_ERR_TAG));
    EXPECT(fails_with(MPI_Send(ints.data(), -1, MPI_INT, 1 - rank, 0, comm), MPI_ERR_COUNT));
    EXPECT(fails_with(MPI_Send(ints.data(), 1, uncommitted, 1 - rank, 0, comm), MPI_ERR_TYPE));
    EXPECT(fails_with(MPI_Bcast(ints.data(), count, MPI_INT, ranks, comm), MPI_ERR_ROOT));
    MPI_Type_free(&uncommitted);
    for (int round = 0; rank == 0 && round < 2; ++round) MPI_Send(ints.data(), count, MPI_INT, 1, 0, comm);
    if (rank == 0) continue;
    MPI_Request request{};
    MPI_Status status{};
    EXPECT(fails_with(MPI_Recv(ints.data(), count - 1, MPI_INT, 0, 0, comm, &status), MPI_ERR_TRUNCATE));
    MPI_Irecv(ints.data(), count - 1, MPI_INT, 0, 0, comm, &request);
    EXPECT(fails_with(MPI_Waitall(1, &request, &status), MPI_ERR_IN_STATUS));
    EXPECT(class_of(status.MPI_ERROR) == MPI_ERR_TRUNCATE);
    EXPECT(ints.read<int>().back() == count - 2);
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  MPI_Errhandler_free(&handler);
  MPI_Comm_free(&comm);
}

// Threads that have no context of their own, on one communicator and on several.
SCENARIO(threads_at_once) {
  std::array<MPI_Comm, 4> comms{};
  for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  std::vector<std::thread> threads;
  threads.reserve(comms.size());
  for (int thread = 0; thread < std::ssize(comms); ++thread) {
    threads.emplace_back([thread, comm = comms[thread]] {
      for (int round = 0; round < 12; ++round) {
        const int count = std::array{small, middle, large / 8}[round % 3];
        const Ints out(count, thread + round);
        const Ints in(count, -1);
        MPI_Sendrecv(nullptr, 0, MPI_INT, 1 - rank, thread, nullptr, 0, MPI_INT, 1 - rank, thread, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Sendrecv(out.data(), count, MPI_INT, 1 - rank, thread, in.data(), count, MPI_INT, 1 - rank, thread,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT(in.count_from(thread + round));
        in.write(counting(count, rank));
        MPI_Allreduce(MPI_IN_PLACE, in.data(), count, MPI_INT, MPI_MAX, comm);
        EXPECT(in.count_from(1));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

SCENARIO(threads_receive_early_messages_on_the_host) {
  MPI_Comm comm = MPI_COMM_WORLD;
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  for (const Kind kind : {Kind::host, Kind::plain}) {
    for (const auto& [sent, room] : {std::pair(0, 9), {small, small}, {middle, 2 * middle}, {small, 9}, {small, 30}}) {
      const Ints out(sent + 1, 3, kind);
      if (rank == 0) MPI_Send(out.data(), sent, MPI_INT, 1, sent, comm);
      if (rank == 0) continue;
      std::vector<int> in(room);
      MPI_Status status{};
      int count = -1;
      MPI_Probe(0, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
      const int code = MPI_Recv(in.data(), room, MPI_INT, 0, MPI_ANY_TAG, comm, &status);
      EXPECT(class_of(code) == (sent > room ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
      if (sent > room) continue;
      MPI_Get_count(&status, MPI_INT, &count);
      in.resize(sent);
      EXPECT(count == sent && status.MPI_TAG == sent && in == counting(sent, 3));
    }
  }
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
}

// After the first rounds the sender expects an idle default stream, and in the fourth it finds a copy there.
SCENARIO(zero_copy_waits_for_the_default_stream) {
  constexpr int count = 12000;
  const Ints ints(count, rank == 0 ? 0 : -1);
  for (int round = 0; round < 8; ++round) {
    if (rank == 0 && round % 4 == 3) ints.write(counting(count, round));
    pass_on(ints, count);
    if (rank == 1) EXPECT(ints.count_from(round < 3 ? 0 : round < 7 ? 3 : 7));
  }
}

// More than one kernel copies at once, in runs of equal and of unequal sizes.
SCENARIO(many_zero_copy_sends_at_once) {
  constexpr int messages = 80;
  constexpr int most = 12000;
  const Ints ints(messages * most, rank == 0 ? 0 : -messages * most);
  std::vector<MPI_Request> requests(messages);
  const auto count_of = [](int message) { return message < 50 ? most : most - message % 7; };
  if (rank == 1) split_and_free();
  for (int message = 0; message < messages; ++message) {
    int* place = ints.data<int>() + message * most;
    rank == 0 ? MPI_Isend(place, count_of(message), MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[message])
              : MPI_Irecv(place, most, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[message]);
  }
  if (rank == 0) split_and_free();
  MPI_Waitall(messages, requests.data(), MPI_STATUSES_IGNORE);
  std::vector<int> expected = counting(messages * most, 0);
  for (int index = 0; rank == 1 && index < messages * most; ++index)
    expected[index] -= index % most < count_of(index / most) ? 0 : messages * most;
  EXPECT(ints.read<int>() == expected);
}

SCENARIO(waits_to_be_killed) {
  each_size();
  std::printf("waiting %d\n", getpid());
  std::fflush(stdout);
  pause();
}
