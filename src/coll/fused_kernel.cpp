#include "coll/fused_kernel.hpp"

#include "core/copies.hpp"
#include "core/traffic.hpp"
#include "shm/prefetch.hpp"

namespace gpurun::coll {

bool FusedKernel::each_fetches(shm::SharedCall& shared, const Call& call) {
  return call.kind == Kind::reduce_scatter ||
         std::ranges::any_of(shared.slots(), [](const auto& slot) { return slot.buffers.is_copy; });
}

FusedKernel::FusedKernel(shm::SharedCall& shared, const Call& call)
    : shared_(shared), call_(call), each_fetches_(each_fetches(shared, call)) {
  for (int rank = 0; rank < call.size; ++rank) {
    if (worker_for(rank) != rank) continue;
    if (rank == call.rank) share_ = workers_;
    ++workers_;
  }
}

int FusedKernel::worker_for(int rank) const {
  int first = shared_.each_does_own_share || each_fetches_ ? rank : 0;
  while (shared_.slots()[first].buffers.gpu != shared_.slots()[rank].buffers.gpu) ++first;
  return first;
}

bool FusedKernel::prepare(shm::Node& node, std::span<const int> members) {
  if (share_ < 0) return true;
  device::Context& context = *call_.receives[0].context;
  kernels_ = device::Kernels::in(context);
  if (kernels_ == nullptr) return false;
  open_.reserve(2 * members.size());
  for (const auto& slot : shared_.slots()) shm::prefetch(slot.buffers);
  receives_[call_.rank] = call_.receives[0].lowest();
  const bool writes_to_all = call_.kind == Kind::allreduce && !each_fetches_;
  for (int rank = 0; rank < call_.size; ++rank) {
    const shm::BufferDescriptor& buffers = shared_.slots()[rank].buffers;
    const auto reach = [&](const device::Export& place) {
      if (rank == call_.rank) return place.address;
      return device::address_of(open_.emplace_back(node.ipc_cache.open(members[rank], place, context)));
    };
    if (!node.peers.can_reach(members[rank], buffers.target, context, device::Engine::kernel)) return false;
    try {
      if (rank != call_.rank && (writes_to_all || worker_for(rank) == call_.rank))
        receives_[rank] = reach(buffers.receive);
      if (call_.kind != Kind::bcast || rank == call_.root) sends_[rank] = reach(buffers.send);
    } catch (const device::DriverError& failure) {
      node.peers.note_failed_open(members[rank], buffers.target, context, failure);
      return false;
    }
  }
  return true;
}

void FusedKernel::run() const {
  core::traffic::add(core::traffic::Path::kernel, call_.receives[0].bytes());
  if (share_ < 0) return;
  if (!is_reduction(call_.kind)) return exchange();
  each_fetches_ ? reduce_own_result() : reduce_slice();
}

void FusedKernel::reduce_own_result() const {
  const int64_t bytes = call_.receives[0].bytes();
  const int64_t first = call_.kind == Kind::reduce_scatter ? call_.rank * bytes : 0;
  device::ReduceJob job{
      .outputs = {receives_[call_.rank]}, .input_count = call_.size, .output_count = 1, .reduction = call_.reduction};
  for (int rank = 0; rank < call_.size; ++rank) job.inputs[rank] = sends_[rank] + first;
  core::Copies copies;
  copies.reduce(*kernels_, job, bytes);
  copies.wait();
}

// Each worker reduces one slice for everybody.
void FusedKernel::reduce_slice() const {
  const pipeline::Span slice = slice_of(call_.receives[0], share_, workers_);
  if (slice.bytes == 0) return;
  device::ReduceJob job{.input_count = call_.size, .output_count = call_.size, .reduction = call_.reduction};
  for (int rank = 0; rank < call_.size; ++rank) {
    job.inputs[rank] = sends_[rank] + slice.first;
    job.outputs[rank] = receives_[rank] + slice.first;
  }
  core::Copies copies;
  copies.reduce(*kernels_, job, slice.bytes);
  copies.wait();
}

void FusedKernel::exchange() const {
  const int64_t bytes = call_.receives[0].bytes();
  const bool scatters = call_.kind == Kind::alltoall;
  device::CopyList copies(*kernels_, !scatters);
  for (int from = 0; from < call_.size; ++from) {
    if (call_.kind == Kind::bcast && from != call_.root) continue;
    const int64_t place = call_.kind == Kind::bcast ? 0 : from * bytes;
    for (int to = 0; to < call_.size; ++to) {
      if (receives_[to] != 0) copies.add(receives_[to] + place, sends_[from] + (scatters ? to * bytes : 0), bytes);
    }
  }
  copies.submit().wait();
}

}  // namespace gpurun::coll
