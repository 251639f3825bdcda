#pragma once

#include <atomic>
#include <thread>

#include "programs/buffers/scenarios/scenario.hpp"

/// A number by which the ranks of one host wait for each other outside the MPI.
class SharedStage {
 public:
  SharedStage() {
    MPI_Aint bytes = 0;
    int unit = 0;
    MPI_Win_allocate_shared(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&stage_), &window_);
    MPI_Win_shared_query(window_, 0, &bytes, &unit, static_cast<void*>(&stage_));
    reach(0);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  ~SharedStage() { MPI_Win_free(&window_); }
  SharedStage(const SharedStage&) = delete;
  SharedStage& operator=(const SharedStage&) = delete;

  void reach(int stage) { std::atomic_ref(*stage_).store(stage); }
  void compute_until(int stage) const {
    while (std::atomic_ref(*stage_).load() < stage) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

 private:
  int* stage_ = nullptr;
  MPI_Win window_{};
};
