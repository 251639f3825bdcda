#include "pipeline/reducer.hpp"

#include "core/select.hpp"
#include "core/traffic.hpp"
#include "device/options.hpp"
#include "device/pinned_pool.hpp"

namespace gpurun::pipeline {
namespace {

using core::Packed;
using device::Address;
using device::ReduceJob;

bool reduce_on_gpu(Participant& self, ReduceJob& job, std::span<const Source> sources, const Span& to) {
  const Context* context = to.region.context;
  if (context == nullptr) return false;
  const auto is_on_gpu = [](const Source& source) { return source.packed.context != nullptr; };
  const bool is_small = to.bytes <= self.node.staged_limit() ||
                        (core::is_reduced_within_a_turn(to.bytes, std::ssize(sources), device::options()) &&
                         shm::Node::time_sliced(*context));
  if (is_small && std::ranges::count_if(sources, is_on_gpu) <= 1) return false;
  const Context::Scope scope(*context);
  uint64_t bits = job.outputs[0];
  for (size_t index = 0; index < sources.size(); ++index) {
    const Source& source = sources[index];
    const auto pinned = source.is_pinned ? Context::reach_pinned(source.packed.address) : std::nullopt;
    if (!is_on_gpu(source) && !pinned) return false;
    bits |= job.inputs[index] = pinned.value_or(source.packed.address);
  }
  const auto* kernels = bits % job.reduction.alignment() == 0 ? device::Kernels::in(*context) : nullptr;
  if (kernels == nullptr) return false;
  self.copies().reduce(*kernels, job, to.bytes);
  core::traffic::add(core::traffic::Path::kernel, to.bytes);
  return true;
}

// It waits for its own copies.
void reduce_on_cpu(ReduceJob& job, std::span<const Source> sources, const Span& to) {
  std::vector<device::HostBlock> borrowed;
  core::Copies copies;
  const auto on_host = [&](Packed packed, bool is_read) {
    if (packed.context == nullptr && packed.address % job.reduction.alignment() == 0) return packed.address;
    auto& pool = device::PinnedPool::shared();
    borrowed.push_back(packed.context != nullptr ? pool.take(to.bytes, *packed.context) : pool.take_pageable(to.bytes));
    const Packed copy = Packed::host(borrowed.back().get());
    if (is_read) copies.pack(core::stretch(packed.address, to.bytes, packed.context), copy, to.bytes);
    return copy.address;
  };
  for (size_t index = 0; index < sources.size(); ++index) job.inputs[index] = on_host(sources[index].packed, true);
  const Address result = job.outputs[0];
  job.outputs[0] = on_host({result, to.region.context}, job.reduction.has_gaps());
  copies.wait();
  core::reduce_on_host(job, to.bytes);
  if (job.outputs[0] != result) copies.unpack(to.region, {job.outputs[0]}, to.bytes, to.first);
  copies.wait();
}

}  // namespace

int64_t reduce(Participant& self, device::Reduction reduction, std::span<const Source> sources, const Span& to) {
  ReduceJob job{.outputs = {to.region.lowest() + to.first},
                .input_count = static_cast<int>(sources.size()),
                .output_count = 1,
                .reduction = reduction};
  if (reduce_on_gpu(self, job, sources, to)) return to.bytes;
  if (to.region.context != nullptr && !self.is_stream_clear(*to.region.context)) return 0;
  const Span part = to.part(0, int64_t{1} << 20);
  reduce_on_cpu(job, sources, part);
  return part.bytes;
}

}  // namespace gpurun::pipeline
