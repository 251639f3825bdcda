// Windows over device memory. Two ranks or more.
#include <unistd.h>

#include <array>
#include <fstream>
#include <memory>
#include <thread>

#include "programs/buffers/scenarios/scenario.hpp"

namespace {

struct Window {
  explicit Window(const Memory& memory) {
    MPI_Win_create(memory.data(), static_cast<MPI_Aint>(memory.size()), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                   &win);
  }
  ~Window() { MPI_Win_free(&win); }
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;

  template <class Value>
  [[nodiscard]] Value* attribute(int key) const {
    Value* value = nullptr;
    int found = 0;
    MPI_Win_get_attr(win, key, static_cast<void*>(&value), &found);
    return value;
  }

  MPI_Win win{};
};

void put_and_get(Kind kind) {
  const Ints exposed(large, -1, kind);
  const Ints out(large, rank);
  const Ints in(large, -1);
  const Window window(exposed);
  const int next = (rank + 1) % ranks;
  MPI_Win_fence(0, window.win);
  MPI_Put(out.data(), large, MPI_INT, next, 0, large, MPI_INT, window.win);
  MPI_Win_fence(0, window.win);
  EXPECT(exposed.count_from((rank + ranks - 1) % ranks));
  MPI_Get(in.data(), large, MPI_INT, next, 0, large, MPI_INT, window.win);
  MPI_Win_fence(0, window.win);
  EXPECT(in.count_from(rank));
  MPI_Accumulate(out.data(), large, MPI_INT, 0, 0, large, MPI_INT, MPI_MIN, window.win);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
  EXPECT(rank != 0 || exposed.count_from(0));
}

}  // namespace

SCENARIO(a_window_over_plain_memory) { put_and_get(Kind::plain); }
SCENARIO(a_window_over_pooled_memory) { put_and_get(Kind::pooled); }

// On the stand-in, where ranks take turns.
SCENARIO(short_accesses_need_no_kernel) {
  const Ints exposed(2 * middle, 10 * rank);
  const Ints own(2 * middle, -rank);
  const Window window(exposed);
  MPI_Win_fence(0, window.win);
  gpu::fail("cuLaunchKernel", 9);
  MPI_Put(own.data(), middle, MPI_INT, 1 - rank, 0, middle, MPI_INT, window.win);
  MPI_Get(own.data<int>() + middle, middle, MPI_INT, 1 - rank, middle, middle, MPI_INT, window.win);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
  gpu::fail("cuLaunchKernel", 0);
  EXPECT(exposed.read<int>(0, middle) == counting(middle, rank - 1));
  EXPECT(own.read<int>(middle * sizeof(int), middle) == counting(middle, 10 * (1 - rank) + middle));
}

// On the stand-in. The target's thread has been asked by the time that the origin's own copy fails.
SCENARIO(a_failed_put_changes_nothing) {
  const Ints exposed(small, 0, Kind::pooled);
  const Ints out(small, 7);
  const Window window(exposed);
  MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
  for (const bool fails : {true, false}) {
    MPI_Win_fence(0, window.win);
    gpu::fail("cuEventQuery", fails && rank == 0 ? 1 : 0);
    EXPECT(rank != 0 ||
           (MPI_Put(out.data(), small, MPI_INT, 1, 0, small, MPI_INT, window.win) != MPI_SUCCESS) == fails);
    MPI_Win_fence(0, window.win);
    EXPECT(rank != 1 || exposed.count_from(fails ? 0 : 7));
  }
}

SCENARIO(a_window_says_what_it_is) {
  const Ints exposed(small, 0, rank == 0 ? Kind::plain : Kind::host);
  const Window window(exposed);
  EXPECT(window.attribute<char>(MPI_WIN_BASE) == exposed.data());
  EXPECT(*window.attribute<MPI_Aint>(MPI_WIN_SIZE) == small * sizeof(int));
  EXPECT(*window.attribute<int>(MPI_WIN_DISP_UNIT) == sizeof(int));
  EXPECT(*window.attribute<int>(MPI_WIN_CREATE_FLAVOR) == MPI_WIN_FLAVOR_CREATE);
  std::printf("model %s\n", *window.attribute<int>(MPI_WIN_MODEL) == MPI_WIN_SEPARATE ? "separate" : "unified");
}

// The target leaves its loop only when the origin has finished.
SCENARIO(a_passive_target_makes_no_call) {
  const std::string sign = shared_path("finished");
  for (const Kind kind : {Kind::plain, Kind::pooled, Kind::host}) {
    const Ints exposed(large, 0, rank == 1 ? kind : Kind::plain);
    const Window window(exposed);
    if (rank == 0) {
      const Ints out(large, 5);
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window.win);
      MPI_Accumulate(out.data(), large, MPI_INT, 1, 0, large, MPI_INT, MPI_MAX, window.win);
      MPI_Win_unlock(1, window.win);
      const std::ofstream made(sign);
    }
    while (rank == 1 && unlink(sign.c_str()) != 0) usleep(1000);
    EXPECT(rank != 1 || exposed.count_from(5));
  }
}

// Each ticket is drawn once, and a lock keeps others out.
SCENARIO(threads_draw_tickets) {
  constexpr int each = 20;
  const Ints exposed(3, 0);
  const Window window(exposed);
  std::array<int, 2> sums{};
  const auto draw = [&](int& sum) {
    const int one = 1;
    for (int ticket = 0, left = each; left > 0; --left, sum += ticket) {
      MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, 0, MPI_SUM, window.win);
      MPI_Win_flush(0, window.win);
    }
  };
  MPI_Win_lock_all(0, window.win);
  std::thread other(draw, std::ref(sums[1]));
  draw(sums[0]);
  other.join();
  MPI_Win_unlock_all(window.win);
  for (int value = 0, left = each; left > 0; --left) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
    MPI_Get(&value, 1, MPI_INT, 0, 1, 1, MPI_INT, window.win);
    MPI_Win_flush(0, window.win);
    ++value;
    MPI_Put(&value, 1, MPI_INT, 0, 1, 1, MPI_INT, window.win);
    MPI_Win_unlock(0, window.win);
  }
  int sum = sums[0] + sums[1];
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  const int drawn = 2 * each * ranks;
  EXPECT(sum == drawn * (drawn - 1) / 2);
  MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window.win);
  EXPECT(rank != 0 || exposed.read<int>() == std::vector{drawn, 1 + each * ranks, 2});
  MPI_Win_unlock(rank, window.win);
}

// Open MPI 4 cannot do this between nodes on any memory.
SCENARIO(a_window_swaps_and_finds_places) {
  struct Pair {
    double value;
    int index;
  };
  const Memory exposed(Kind::plain, 2 * sizeof(Pair));
  exposed.write(std::vector<Pair>{{-1, -1}, {0, 0}});
  const Window window(exposed);
  const Pair own{rank % 2 * 1.5, rank};
  const std::array<int, 2> swap{0, rank + 1};
  int before = -1;
  MPI_Win_fence(0, window.win);
  MPI_Accumulate(&own, 1, MPI_DOUBLE_INT, 0, 0, 1, MPI_DOUBLE_INT, MPI_MAXLOC, window.win);
  MPI_Compare_and_swap(&swap[1], swap.data(), &before, MPI_INT, 0, 6, window.win);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
  int winner = before == 0 ? rank + 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &winner, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  const auto found = exposed.read<Pair>();
  EXPECT(rank != 0 || (found[0].value == 1.5 && found[0].index == 1 && found[1].index == winner && winner != 0));
}

SCENARIO(a_window_rejects_misuse) {
  const Ints exposed(small, 0);
  const Window window(exposed);
  MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
  const auto put = [&](int target, MPI_Aint place) {
    return class_of(MPI_Put(&rank, 1, MPI_INT, target, place, 1, MPI_INT, window.win));
  };
  EXPECT(put(0, 0) == MPI_ERR_RMA_SYNC);
  EXPECT(class_of(MPI_Win_unlock(0, window.win)) == MPI_ERR_RMA_SYNC);
  MPI_Win_fence(0, window.win);
  EXPECT(put(0, small) == MPI_ERR_RMA_RANGE && put(0, -1) == MPI_ERR_RMA_RANGE && put(ranks, 0) == MPI_ERR_RANK);
  EXPECT(put(MPI_PROC_NULL, 0) == MPI_SUCCESS);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
  EXPECT(exposed.count_from(0));
}

SCENARIO(device_memory_is_attached) {
  const Ints exposed(small, 0);
  MPI_Win win{};
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  MPI_Win_attach(win, exposed.data(), small * sizeof(int));
  MPI_Win_detach(win, exposed.data());
  MPI_Win_free(&win);
}

// The standard wants the other order, but MPIs do not mind.
SCENARIO(memory_is_freed_before_its_window) {
  for (const Kind kind : {Kind::plain, Kind::pooled, Kind::managed}) {
    auto exposed = std::make_unique<Ints>(middle, -1, kind);
    const Ints out(middle, 7);
    const Window window(*exposed);
    MPI_Win_fence(0, window.win);
    MPI_Put(out.data(), middle, MPI_INT, (rank + 1) % ranks, 0, middle, MPI_INT, window.win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
    EXPECT(exposed->count_from(7));
    exposed.reset();
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

// The last rank makes no call on the window, as the unified model allows.
SCENARIO(a_barrier_is_enough_for_a_passive_target) {
  const int target = ranks - 1;
  const Ints exposed(middle, -1);
  const Ints own(middle, 7);
  const Window window(exposed);
  for (const bool follows_a_fence : {false, true}) {
    if (follows_a_fence) MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
    exposed.write(counting(middle, 100));
    own.write(counting(middle, 7));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
      const Ints before(middle, -1);
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window.win);
      MPI_Get(before.data(), middle, MPI_INT, target, 0, middle, MPI_INT, window.win);
      MPI_Win_flush(target, window.win);
      MPI_Put(own.data(), middle, MPI_INT, target, 0, middle, MPI_INT, window.win);
      MPI_Win_unlock(target, window.win);
      EXPECT(before.count_from(100));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(exposed.count_from(rank == target ? 7 : 100));
  }
}

SCENARIO(freeing_a_window_shows_its_last_put) {
  const Ints exposed(middle, -1);
  {
    const Ints out(middle, 7);
    const Window window(exposed);
    if (rank == 0) {
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, ranks - 1, 0, window.win);
      MPI_Put(out.data(), middle, MPI_INT, ranks - 1, 0, middle, MPI_INT, window.win);
      MPI_Win_unlock(ranks - 1, window.win);
    }
  }
  EXPECT(exposed.count_from(rank == ranks - 1 ? 7 : -1));
}

// It never touches the memory, so any MPI can pass for a CUDA-aware one.
SCENARIO(a_window_is_left_to_the_mpi) {
  const Ints exposed(small, 0);
  const Window window(exposed);
  EXPECT(window.attribute<char>(MPI_WIN_BASE) == exposed.data());
}
