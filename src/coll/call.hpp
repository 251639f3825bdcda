#pragma once

#include "base/function_ref.hpp"
#include "pipeline/plan.hpp"

namespace gpurun::coll {

/// The reductions come last.
enum class Kind {
  bcast,
  gather,
  scatter,
  allgather,
  alltoall,
  neighbours,
  reduce,
  allreduce,
  reduce_scatter,
  scan,
  exscan
};

constexpr bool is_reduction(Kind kind) { return kind >= Kind::reduce; }

/// What a member does while another keeps it waiting.
using Idle = FunctionRef<void()>;

/// One rank's arguments to a collective.
struct Call {
  /// The rank is negative where there is no neighbour.
  struct Edge {
    int rank;
    int tag;
  };

  Kind kind;
  int rank;
  int size;
  int root;
  /// Its sends are then among its receives.
  bool is_in_place = false;
  /// None, one, or one for each peer. A reduction's are contiguous.
  std::vector<core::Region> sends = {};
  std::vector<core::Region> receives = {};
  device::Reduction reduction = {};
  /// For a Reduce_scatter, how many numbers each rank gets.
  std::vector<int64_t> shares = {};
  std::vector<Edge> targets = {};
  std::vector<Edge> sources = {};
  std::vector<std::shared_ptr<const void>> owners = {};
};

/// With `spans_gpus`, a large call spreads its traffic evenly over the links.
pipeline::Plan plan_movement(const Call& call, bool spans_gpus);
pipeline::Plan plan_reduction(const Call& call, bool spans_gpus);

/// Memory that lives as long as the plan: on the GPU of `context` if there is room, and else on the host.
pipeline::Span take_scratch(pipeline::Plan& plan, int64_t bytes, core::Context* context);

/// From this size on, it pays to spread a Bcast or a Reduce.
constexpr int64_t worth_spreading = int64_t{1} << 20;

/// And from this, for each rank to reduce one slice of an Allreduce.
constexpr int64_t worth_two_steps = int64_t{256} << 10;

/// One of `count` slices that are about equal, and suit any number and any vector.
inline pipeline::Span slice_of(const pipeline::Span& whole, int index, int count) {
  const int64_t bytes = ((whole.bytes + count - 1) / count + 255) / 256 * 256;
  return whole.part(index * bytes, (index + 1) * bytes);
}

}  // namespace gpurun::coll
