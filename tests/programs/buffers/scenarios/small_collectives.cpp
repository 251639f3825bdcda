// Small collectives, with and without room on the GPU for a kernel of gpurun's.
#include <atomic>

#include "programs/buffers/scenarios/scenario.hpp"

namespace {

constexpr const char* spinning_kernel = R"(
.version 6.3
.target sm_70
.address_size 64
.visible .entry fill_gpu(.param .u64 flag) {
  .reg .pred waits;
  .reg .u32 value;
  .reg .u64 address;
  ld.param.u64 address, [flag];
again:
  ld.volatile.u32 value, [address];
  setp.eq.u32 waits, value, 0;
  @waits nanosleep.u32 1000000;
  @waits bra again;
})";

/// Leaves no room for another kernel until it ends.
class FullGpu {
 public:
  FullGpu() {
    gpu::select(gpu::own());
    CUmodule module{};
    CUfunction kernel{};
    CUdeviceptr address = 0;
    void* argument = &address;
    *flag_.data<uint32_t>() = 0;
    GPU_CALL(cuModuleLoadData, &module, spinning_kernel);
    GPU_CALL(cuModuleGetFunction, &kernel, module, "fill_gpu");
    GPU_CALL(cuMemHostGetDevicePointer, &address, flag_.data(), 0);
    GPU_CALL(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
    // Under MPS, another rank's loading would wait for this rank's kernel.
    MPI_Barrier(MPI_COMM_WORLD);
    GPU_CALL(cuLaunchKernel, kernel, 4096, 1, 1, 256, 1, 1, 0, stream_, &argument, nullptr);
    usleep(10000);
  }
  ~FullGpu() {
    std::atomic_ref(*flag_.data<uint32_t>()) = 1;
    GPU_CALL(cuCtxSynchronize);
  }
  FullGpu(const FullGpu&) = delete;
  FullGpu& operator=(const FullGpu&) = delete;

 private:
  CUstream stream_{};
  Memory flag_{Kind::pinned, 4096};
};

/// Each call in place, or on what the one before has left, so that a kernel which runs late or twice shows.
class SmallCalls {
 public:
  // The second sum shows in which order its terms were added.
  SmallCalls() { sum_.write(std::vector{1.0 / (3 + rank), rank == 0 ? 0x1p53 : 1.0}); }

  void run(int rounds) {
    for (const int end = round_ + rounds; round_ < end; ++round_) {
      MPI_Allreduce(sum_.data(), total_.data(), 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
      MPI_Allreduce(MPI_IN_PLACE, count_.data(), 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
      MPI_Alltoall(blocks_.data(), 1, MPI_INT, turned_.data(), 1, MPI_INT, MPI_COMM_WORLD);
      MPI_Alltoall(turned_.data(), 1, MPI_INT, blocks_.data(), 1, MPI_INT, MPI_COMM_WORLD);
      MPI_Allgather(count_.data(), 1, MPI_INT, counts_.data(), 1, MPI_INT, MPI_COMM_WORLD);
      MPI_Bcast(count_.data(), 1, MPI_INT, round_ % ranks, MPI_COMM_WORLD);
      expected_ *= ranks;
      totals_.push_back(total_.read<double>());
      EXPECT(counts_.read<unsigned>() == std::vector(ranks, expected_));
    }
  }
  void check() const {
    EXPECT(count_.read<unsigned>() == std::vector{expected_} && blocks_.count_from(rank * ranks));
    EXPECT(totals_ == std::vector(totals_.size(), totals_.front()));
  }

 private:
  Ints count_{1, 1}, counts_{ranks, 0}, blocks_{ranks, rank*ranks}, turned_{ranks, 0};
  Memory sum_{Kind::plain, 2 * sizeof(double)}, total_{Kind::plain, 2 * sizeof(double)};
  std::vector<std::vector<double>> totals_;
  unsigned expected_ = 1;
  int round_ = 0;
};

}  // namespace

// An odd number of ranks, so that their count's powers never wrap round to zero.
SCENARIO(small_collectives_pass_a_kernel_that_fills_the_gpu) {
  SmallCalls calls;
  for (int spell = 0; spell < 3; ++spell) {
    {
      const FullGpu full;
      calls.run(4);
    }
    calls.check();
    calls.run(20);
  }
  calls.check();
}

SCENARIO(many_small_collectives) {
  SmallCalls calls;
  calls.run(400);
  calls.check();
}

// Only the last rank makes the bad calls, so they must not count.
SCENARIO(small_collectives_follow_rejected_ones) {
  SmallCalls calls;
  const Ints on_gpu(1, 0);
  int on_stack = 0;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  for (void* buffer : {static_cast<void*>(&on_stack), on_gpu.data<void>()}) {
    calls.run(2);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == ranks - 1) EXPECT(class_of(MPI_Bcast(buffer, 1, MPI_INT, ranks, MPI_COMM_WORLD)) == MPI_ERR_ROOT);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  calls.run(2);
  calls.check();
}
