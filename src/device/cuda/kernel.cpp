#include "device/kernel.hpp"

#include <algorithm>
#include <array>

#include "device/cuda/driver.hpp"
#include "device/reduction.hpp"

namespace gpurun::device {
namespace {

// From this driver on, a graph is known to start its kernel about 2 us sooner than a launch does.
constexpr int first_with_quick_graphs = 13000;
// Changing a graph's grid loses most of that, so a few grids get one each.
constexpr size_t graphs_a_kernel = 3;

CUDA_KERNEL_NODE_PARAMS node_for(void* function, Grid grid, void** job) {
  return {.func = static_cast<CUfunction>(function),
          .gridDimX = grid.width,
          .gridDimY = grid.height,
          .gridDimZ = grid.depth,
          .blockDimX = Grid::threads_a_block,
          .blockDimY = 1,
          .blockDimZ = 1,
          .kernelParams = job};
}

}  // namespace

Kernel::Kernel(void* module, const char* name) {
  CUfunction function{};
  GPURUN_CUDA(cuModuleGetFunction, &function, static_cast<CUmodule>(module), name);
  function_ = function;
  int version = 0;
  driver().cuDriverGetVersion(&version);
  if (driver().has_graphs && version >= first_with_quick_graphs) make_graphs();
}

// Without any, as when the GPU is full, it is launched plainly.
void Kernel::make_graphs() {
  std::array<std::byte, std::max({sizeof(ReduceJob), sizeof(CopyJob), sizeof(PackJob), sizeof(BoxJob)})> empty_job{};
  void* job = empty_job.data();
  const CUDA_KERNEL_NODE_PARAMS parameters = node_for(function_, {1}, &job);
  CUgraph graph{};
  CUgraphNode node{};
  if (driver().cuGraphCreate(&graph, 0) != CUDA_SUCCESS ||
      driver().cuGraphAddKernelNode(&node, graph, nullptr, 0, &parameters) != CUDA_SUCCESS) {
    return;
  }
  node_ = node;
  CUgraphExec executable{};
  while (graphs_.size() < graphs_a_kernel &&
         driver().cuGraphInstantiateWithFlags(&executable, graph, 0) == CUDA_SUCCESS)
    graphs_.push_back({executable, {1}});
}

void Kernel::launch(Grid grid, void* job, void* stream) const {
  if (graphs_.empty()) {
    GPURUN_CUDA(cuLaunchKernel, static_cast<CUfunction>(function_), grid.width, grid.height, grid.depth,
                Grid::threads_a_block, 1, 1, 0, static_cast<CUstream>(stream), &job, nullptr);
    return;
  }
  const std::scoped_lock lock(mutex_);
  const auto chosen = std::ranges::find(graphs_.begin(), graphs_.end() - 1, grid, &Graph::grid);
  std::rotate(graphs_.begin(), chosen, chosen + 1);
  graphs_.front().grid = grid;
  auto* executable = static_cast<CUgraphExec>(graphs_.front().executable);
  const CUDA_KERNEL_NODE_PARAMS parameters = node_for(function_, grid, &job);
  // Launches that are already queued keep their own arguments.
  GPURUN_CUDA(cuGraphExecKernelNodeSetParams, executable, static_cast<CUgraphNode>(node_), &parameters);
  GPURUN_CUDA(cuGraphLaunch, executable, static_cast<CUstream>(stream));
}

}  // namespace gpurun::device
