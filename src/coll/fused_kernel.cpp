#include "coll/fused_kernel.hpp"

#include "shm/prefetch.hpp"

namespace gpurun::coll {

bool FusedKernel::each_fetches(const Team& team) {
  return team.any_buffers([](const auto& each) { return each.is_copy || each.receive.address == 0; });
}

FusedKernel::FusedKernel(const Team& team, const Call& call, bool is_revocable)
    : team_(team),
      call_(call),
      is_revocable_(is_revocable),
      each_fetches_(each_fetches(team)),
      each_works_(each_fetches_ || team.buffers_of(0).wants_own_share) {
  for (int rank = 0; rank < call.size; ++rank) {
    if (worker_for(rank) != rank) continue;
    if (rank == call.rank) share_ = workers_;
    ++workers_;
  }
}

int FusedKernel::worker_for(int rank) const {
  int first = each_works_ ? rank : 0;
  while (first != rank && team_.buffers_of(first).target.gpu != team_.buffers_of(rank).target.gpu) ++first;
  return first;
}

bool FusedKernel::prepare(shm::Node& node, std::span<const int> members) {
  if (share_ < 0) return true;
  device::Context& context = *call_.receives[0].context;
  kernels_ = is_revocable_ ? device::Kernels::if_loaded(context) : device::Kernels::in(context);
  if (is_revocable_) revocable_ = device::RevocableLaunch::in(context);
  if (kernels_ == nullptr || (is_revocable_ && revocable_ == nullptr)) return false;
  open_.reserve(2 * members.size());
  for (int rank = 0; rank < call_.size; ++rank) shm::prefetch(team_.buffers_of(rank));
  receives_[call_.rank] = call_.receives[0].lowest();
  const bool writes_to_all = call_.kind == Kind::allreduce && !each_fetches_;
  for (int rank = 0; rank < call_.size; ++rank) {
    const shm::BufferDescriptor& buffers = team_.buffers_of(rank);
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

bool FusedKernel::run() const {
  if (share_ < 0) return true;
  if (is_revocable_) return revocable_->run([this](const device::Signal& gate) { queue_behind(gate); });
  // A flag is the quickest way to hear of the end, unless several processes on a GPU ask for one at once.
  const auto watchers = each_works_ ? device::Watchers::this_process : device::Watchers::node;
  if (!is_reduction(call_.kind)) {
    device::CopyList copies(*kernels_, call_.kind != Kind::alltoall);
    list_copies(copies);
    copies.submit(watchers).wait();
    return true;
  }
  core::Copies copies;
  list_reductions(copies);
  for (const device::Event& event : copies.submit(watchers)) event.wait();
  return true;
}

void FusedKernel::list_reductions(core::Copies& copies) const {
  if (call_.kind == Kind::allreduce && !each_fetches_) {
    // Each worker reduces one slice for everybody.
    const pipeline::Span part = slice_of(call_.receives[0], share_, workers_);
    if (part.bytes > 0) copies.reduce(*kernels_, job_for(part.first), part.bytes);
    return;
  }
  const int64_t bytes = call_.receives[0].bytes();
  for (int rank = 0; rank < call_.size; ++rank) {
    if (receives_[rank] == 0) continue;
    copies.reduce(*kernels_, job_for(call_.kind == Kind::reduce_scatter ? rank * bytes : 0, rank), bytes);
  }
}

device::ReduceJob FusedKernel::job_for(int64_t first, std::optional<int> receiver) const {
  device::ReduceJob job{.outputs = {receives_[receiver.value_or(0)]},
                        .input_count = call_.size,
                        .output_count = receiver ? 1 : call_.size,
                        .reduction = call_.reduction};
  for (int rank = 0; rank < call_.size; ++rank) {
    job.inputs[rank] = sends_[rank] + first;
    if (!receiver) job.outputs[rank] = receives_[rank] + first;
  }
  return job;
}

void FusedKernel::list_copies(device::CopyList& copies) const {
  const int64_t bytes = call_.receives[0].bytes();
  const bool scatters = call_.kind == Kind::alltoall;
  for (int from = 0; from < call_.size; ++from) {
    if (call_.kind == Kind::bcast && from != call_.root) continue;
    const int64_t place = call_.kind == Kind::bcast ? 0 : from * bytes;
    for (int to = 0; to < call_.size; ++to) {
      if (receives_[to] != 0) copies.add(receives_[to] + place, sends_[from] + (scatters ? to * bytes : 0), bytes);
    }
  }
}

void FusedKernel::queue_behind(const device::Signal& gate) const {
  if (is_reduction(call_.kind)) {
    device::ReduceJob job = job_for(0);
    const int64_t extent = call_.reduction.extent();
    job.count = (call_.receives[0].bytes() + extent - 1) / extent;
    job.signal = gate;
    return kernels_->queue(job);
  }
  device::CopyList copies(*kernels_, false, gate);
  list_copies(copies);
  copies.queue_rest();
}

}  // namespace gpurun::coll
