// Plans for reductions. Each number is combined in the order of the ranks, so no plan changes the bits.
#include <numeric>

#include "coll/call.hpp"
#include "core/select.hpp"
#include "device/device_pool.hpp"
#include "device/pinned_pool.hpp"

namespace gpurun::coll {
namespace {

using pipeline::Plan;
using pipeline::Span;
using shm::only;
using shm::Ranks;
using shm::ranks_below;

/// Each rank reads all that its result needs.
void reduce_directly(const Call& call, Plan& plan, Ranks readers, Ranks writers) {
  const bool is_overwritten = call.is_in_place && writers != 0 && readers != only(call.rank);
  if (readers != 0) plan.sends.push_back({.from = call.sends[0], .readers = readers, .is_overwritten = is_overwritten});
  if (writers == 0) return;
  plan.receives.push_back({.to = call.receives[0], .writers = writers, .reduction = call.reduction});
  if (is_overwritten && readers != 0) plan.receives.back().follows = 0;
}

/// Each rank reduces one slice of `operand`. Gives the receive that brings this rank's.
int reduce_slices(const Call& call, Plan& plan, const Span& operand, const Span& own_result, int round) {
  for (int peer = 0; peer < call.size; ++peer)
    plan.sends.push_back({slice_of(operand, peer, call.size), only(peer), 2 * round, round});
  plan.receives.push_back({own_result, ranks_below(call.size), 2 * round, round, {}, call.reduction});
  return static_cast<int>(plan.receives.size()) - 1;
}

void collect_slices(const Call& call, Plan& plan, const Span& result, int round) {
  for (int peer = 0; peer < call.size; ++peer) {
    if (peer != call.rank)
      plan.receives.push_back({slice_of(result, peer, call.size), only(peer), 2 * round + 1, round});
  }
}

void reduce_scatter_and_allgather(const Call& call, Plan& plan) {
  const Span own = slice_of(call.receives[0], call.rank, call.size);
  const int reducing = reduce_slices(call, plan, call.sends[0], own, 0);
  plan.sends.push_back({own, ranks_below(call.size) & ~only(call.rank), 1, 0, reducing});
  collect_slices(call, plan, call.receives[0], 0);
}

/// In rounds, since only the root has a buffer for the result.
void reduce_scatter_and_gather(const Call& call, Plan& plan) {
  const Span operand = call.sends[0];
  const int64_t step = call.size * (int64_t{8} << 20);
  std::optional<Span> scratch;
  for (int round = 0; round * step < operand.bytes; ++round) {
    const Span part = operand.part(round * step, (round + 1) * step);
    if (call.rank == call.root) {
      const Span result = Span(call.receives[0]).part(round * step, (round + 1) * step);
      reduce_slices(call, plan, part, slice_of(result, call.rank, call.size), round);
      collect_slices(call, plan, result, round);
      continue;
    }
    if (!scratch) scratch = take_scratch(plan, slice_of(part, 0, call.size).bytes, operand.region.context);
    const Span own = scratch->part(0, slice_of(part, call.rank, call.size).bytes);
    const int reducing = reduce_slices(call, plan, part, own, round);
    plan.sends.push_back({own, only(call.root), 2 * round + 1, round, reducing});
  }
}

void reduce_scatter(const Call& call, Plan& plan) {
  const Span operand = call.sends[0];
  const int64_t extent = call.reduction.extent();
  // The last number's padding may lie beyond a buffer.
  const int64_t padding = std::reduce(call.shares.begin(), call.shares.end()) * extent - operand.bytes;
  const int64_t own_start = std::reduce(call.shares.begin(), call.shares.begin() + call.rank) * extent;
  const int64_t own_bytes = call.shares[call.rank] * extent;
  // In place, the result lands on the shares of lower ranks, which those read in a round before. Nothing else may
  // change.
  const bool lands_on_others = call.is_in_place && own_start > 0 && own_bytes > 0;
  std::optional<int> own;
  for (int64_t peer = 0, begin = 0; peer < call.size; begin += call.shares[peer++] * extent) {
    if (call.shares[peer] == 0) continue;
    const bool is_overwritten = lands_on_others && begin < own_bytes;
    if (peer == call.rank) own = static_cast<int>(plan.sends.size());
    plan.sends.push_back({.from = operand.part(begin, begin + call.shares[peer] * extent - padding),
                          .readers = only(peer),
                          .round = static_cast<int>(lands_on_others && (peer == call.rank || !is_overwritten)),
                          .is_overwritten = is_overwritten && peer == call.rank});
  }
  if (!own) return;
  const pipeline::Send& input = plan.sends[*own];
  plan.receives.push_back({Span(call.receives[0]).part(0, input.from.bytes), ranks_below(call.size), 0, input.round,
                           input.is_overwritten ? own : std::nullopt, call.reduction});
}

}  // namespace

Span take_scratch(Plan& plan, int64_t bytes, core::Context* context) {
  if (const auto block = context != nullptr ? device::DevicePool::take(bytes, *context) : nullptr) {
    plan.owners.push_back(block);
    return core::stretch(block->address, bytes, context);
  }
  const std::shared_ptr<std::byte> block = device::PinnedPool::shared().take_pageable(bytes);
  plan.owners.push_back(block);
  return core::stretch(reinterpret_cast<device::Address>(block.get()), bytes, nullptr);
}

Plan plan_reduction(const Call& call, bool spans_gpus) {
  Plan plan{.owners = call.owners};
  const int64_t bytes = call.sends[0].bytes();
  const Ranks all = ranks_below(call.size);
  // Copying a slice would overwrite the padding in it.
  const bool can_slice = !call.reduction.has_gaps();
  if (bytes == 0) return plan;
  if (call.kind == Kind::allreduce) {
    const bool saves_traffic = call.size > 2 || (call.size == 2 && call.is_in_place);
    const bool slices = can_slice && saves_traffic && bytes >= worth_two_steps;
    slices ? reduce_scatter_and_allgather(call, plan) : reduce_directly(call, plan, all, all);
  } else if (call.kind == Kind::reduce) {
    const bool slices = can_slice && spans_gpus && call.size > 2 && bytes >= worth_spreading;
    slices ? reduce_scatter_and_gather(call, plan)
           : reduce_directly(call, plan, only(call.root), call.rank == call.root ? all : 0);
  } else if (call.kind == Kind::reduce_scatter) {
    reduce_scatter(call, plan);
  } else {
    const int own = static_cast<int>(call.kind == Kind::scan);
    reduce_directly(call, plan, all & ~ranks_below(call.rank + 1 - own), ranks_below(call.rank + own));
  }
  plan.completes_alone =
      call.kind != Kind::allreduce && call.kind != Kind::reduce_scatter && bytes <= core::sent_eagerly;
  return plan;
}

}  // namespace gpurun::coll
