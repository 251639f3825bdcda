// Graphs of one kernel.
#include <string>

#include "fakes/cuda/state.hpp"

using namespace fakes;

struct CUgraphNode_st {
  CUfunction function = nullptr;
  std::string job;

  void set(const CUDA_KERNEL_NODE_PARAMS& parameters) {
    function = parameters.func;
    job.assign(static_cast<const char*>(parameters.kernelParams[0]), function->job_bytes);
  }
};

struct CUgraph_st {
  CUgraphNode_st node;
};

struct CUgraphExec_st {
  CUgraphNode original;
  CUgraphNode_st node;
  CUstream stream = nullptr;
};

CUresult cuGraphCreate(CUgraph* graph, unsigned) {
  static auto& all = *new std::deque<CUgraph_st>;
  return call(__func__, [&] { *graph = &all.emplace_back(); });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t,
                              const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return call_in_context(__func__, [&] { (*node = &graph->node)->set(*parameters); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  static auto& all = *new std::deque<CUgraphExec_st>;
  return call_in_context(__func__, [&] { *executable = &all.emplace_back(CUgraphExec_st{&graph->node, graph->node}); });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* parameters) {
  if (node != executable->original) misuse("a node of another graph is changed");
  return call_in_context(__func__, [&] { executable->node.set(*parameters); });
}

// So whatever makes a launch fail, makes this fail too.
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return call_in_context(__func__, [&] {
    if (executable->stream != nullptr && executable->stream != stream) misuse("a graph would order two streams");
    executable->stream = stream;
    void* job = executable->node.job.data();
    return cuLaunchKernel(executable->node.function, 1, 1, 1, 1, 1, 1, 0, stream, &job, nullptr);
  });
}
