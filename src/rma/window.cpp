#include "rma/window.hpp"

#include <algorithm>

#include "core/gpu_use.hpp"
#include "core/traffic.hpp"
#include "device/device_pool.hpp"
#include "device/finish_flag.hpp"
#include "device/options.hpp"
#include "device/pinned_pool.hpp"
#include "rma/agent.hpp"

namespace gpurun::rma {
namespace {

using core::Context;
using core::Region;
using device::Address;

/// False if the bytes need a buffer in between.
bool queue_copy(core::Copies& copies, const Region& to, const Region& from, int64_t bytes, bool is_far) {
  const bool spans_contexts = to.context != nullptr && from.context != nullptr && to.context != from.context;
  if (spans_contexts && !(to.dense() && from.dense())) return false;
  if (from.dense()) {
    copies.unpack(to, {from.lowest(), from.context, is_far}, bytes);
  } else if (to.dense()) {
    copies.pack(from, {to.lowest(), to.context, is_far}, bytes);
  }
  return from.dense() || to.dense();
}

}  // namespace

void copy_between(const Region& to, const Region& from, int64_t bytes) {
  const int64_t piece = std::min(bytes, int64_t{16} << 20);
  device::DevicePool::Block on_gpu;
  device::HostBlock on_host;
  core::Copies copies;
  if (queue_copy(copies, to, from, bytes, false)) return copies.wait();
  if (to.context != nullptr && to.context == from.context) on_gpu = device::DevicePool::take(piece, *to.context);
  if (!on_gpu) on_host = device::PinnedPool::shared().take_pageable(piece);
  const core::Packed buffer = on_gpu ? core::Packed{on_gpu->address, to.context} : core::Packed::host(on_host.get());
  for (int64_t first = 0; first < bytes; first += piece) {
    copies.pack(from, buffer, std::min(piece, bytes - first), first);
    copies.wait();
    copies.unpack(to, buffer, std::min(piece, bytes - first), first);
    copies.wait();
  }
}

Window::Window(shm::Node& node, SharedWindow& shared, std::vector<int> members, int rank, Address base, int64_t unit,
               bool is_dynamic)
    : epochs(shared, rank),
      node_(node),
      shared_(shared),
      members_(std::move(members)),
      rank_(rank),
      is_dynamic_(is_dynamic) {
  shared.slots()[rank].base = base;
  shared.slots()[rank].unit = unit;
}

std::span<Segment> Window::segments_of(int rank) {
  const SharedWindow::Slot& slot = shared_.slots()[rank];
  return {node_.heap().at<Segment>(slot.segments), slot.segment_count};
}

void Window::attach(Address start, int64_t bytes) {
  start_agent(node_);
  Segment added{start, start + bytes};
  if (Context* context = bytes > 0 ? Context::owning(start) : nullptr) {
    core::note_gpu_use(*context);
    added.context = context;
    added.target = node_.peers.target_in(*context);
    if (const auto exported = device::options().ipc ? device::export_memory(start, bytes, *context) : std::nullopt) {
      added.exported = *exported;
      // The others close what no cache keeps when the window is freed, which is too late for a detached segment.
      added.is_exported = node_.ipc_cache.admit(added.exported) || !is_dynamic_;
    }
    device::FinishFlag::of(*context).record_default_stream(start).wait();
    const std::scoped_lock lock(mutex_);
    own_contexts_[start] = context;
  }
  shm::Heap& heap = node_.heap();
  SharedWindow::Slot& own = shared_.slots()[rank_];
  const std::scoped_lock lock(own.segments_lock);
  if (own.segment_count == own.segment_room) {
    const size_t room = 2 * own.segment_room + 1;
    const shm::Heap::Offset larger = heap.take(room * sizeof(Segment));
    std::ranges::copy(segments_of(rank_), heap.at<Segment>(larger));
    if (own.segments != 0) heap.give_back(own.segments, own.segment_room * sizeof(Segment));
    own.segments = larger;
    own.segment_room = room;
  }
  ++own.segment_count;
  const std::span all = segments_of(rank_);
  all.back() = added;
  const auto place = std::ranges::upper_bound(all.first(all.size() - 1), start, {}, &Segment::start);
  std::rotate(place, all.end() - 1, all.end());
}

void Window::detach(Address start) {
  SharedWindow::Slot& own = shared_.slots()[rank_];
  const std::scoped_lock lock(mutex_);
  const std::scoped_lock shared_lock(own.segments_lock);
  const std::span all = segments_of(rank_);
  const auto found = std::ranges::find(all, start, &Segment::start);
  if (found == all.end()) throw Misuse{Misuse::Kind::attach};
  std::move(found + 1, all.end(), found);
  --own.segment_count;
  own_contexts_.erase(start);
}

void Window::publish_unless_behind(std::span<const device::Event> passed) {
  std::unique_lock lock(mutex_);
  std::map<Context*, Address> places;
  for (const auto& [start, context] : own_contexts_) places[context] = start;
  lock.unlock();
  // Only a kernel that has just been launched gives a fence, and it has followed the default stream.
  std::erase_if(places, [&](const auto& place) {
    return std::ranges::any_of(passed,
                               [&](const auto& event) { return event.has_fence() && event.context() == place.first; });
  });
  for (const auto& [context, start] : places) device::FinishFlag::of(*context).record_default_stream(start).wait();
}

void Window::close() {
  const std::scoped_lock lock(mutex_);
  opened_.clear();
}

Segment Window::segment_at(int rank, Address address) {
  const std::scoped_lock lock(shared_.slots()[rank].segments_lock);
  const std::span all = segments_of(rank);
  for (auto after = std::ranges::upper_bound(all, address, {}, &Segment::start); after != all.begin(); --after) {
    if (address < after[-1].end) return after[-1];
  }
  throw Misuse{Misuse::Kind::range};
}

std::optional<Window::Opened> Window::open(int rank, const Segment& segment, Context& context) {
  const std::tuple key(rank, segment.exported.allocation_id, segment.start);
  const std::scoped_lock lock(mutex_);
  if (const auto known = opened_.find(key); known != opened_.end())
    return known->second.context == &context ? std::optional(known->second) : std::nullopt;
  try {
    return opened_[key] = {&context, node_.ipc_cache.open(members_[rank], segment.exported, context)};
  } catch (const device::DriverError& failure) {
    node_.peers.note_failed_open(members_[rank], segment.target, context, failure);
    return std::nullopt;
  }
}

Window::Reached Window::reach(const Target& target, const Region& local, bool needs_kernel) {
  const SharedWindow::Slot& slot = shared_.slots()[target.rank];
  Region region{slot.base + target.displacement * slot.unit, target.count, target.layout};
  const Segment segment = segment_at(target.rank, region.lowest());
  const Address end = region.base + target.layout->high(target.count);
  if (end > segment.end) segment_at(target.rank, end - 1);
  if (target.rank == rank_) return {core::locate(region.base, region.count, *region.layout), true, segment.context};

  Context* context = local.context != nullptr ? local.context : Context::current();
  const auto engine = needs_kernel ? device::Engine::kernel : device::Engine::copy;
  const bool may_open = segment.is_exported && end <= segment.end && context != nullptr &&
                        node_.peers.can_reach(members_[target.rank], segment.target, *context, engine);
  const auto opened = may_open ? open(target.rank, segment, *context) : std::nullopt;
  if (!opened) return {region, false, segment.context};
  region.base += device::address_of(opened->memory) - segment.start;
  region.context = context;
  return {region, true, segment.context, segment.target.gpu != context->uuid()};
}

// Two short copies through host memory take less time than a turn on the GPU takes to come, but one turn serves many.
bool Window::queue_without_a_turn(const Region& to, const Region& from, int64_t bytes) {
  constexpr size_t most_accesses = 16;
  if (to.context == nullptr || to.context != from.context || !shm::Node::time_sliced(*to.context)) return false;
  bytes_since_flush_ += bytes;
  if (static_cast<uint64_t>(bytes_since_flush_) > device::options().shared_gpu_limit ||
      in_transit_.size() == most_accesses || !to.dense() || !from.dense() || device::is_managed(to.lowest()) ||
      device::is_managed(from.lowest())) {
    return false;
  }
  device::HostBlock block = device::PinnedPool::shared().take(bytes, *to.context);
  if (!device::PinnedPool::is_pinned(block)) return false;
  const auto buffer = core::Packed::host(in_transit_.emplace_back(std::move(block)).get());
  copies_.pack(from, buffer, bytes);
  copies_.unpack(to, buffer, bytes);
  return true;
}

void Window::access(const Region& local, const Target& target, int64_t bytes, bool writes) {
  // Only a kernel's writes to another GPU are tested.
  const Reached remote = reach(target, local, writes || !local.dense() || !target.layout->dense(target.count));
  if (!remote.is_open)
    return copy_through_agent(node_, members_[target.rank], remote.region, remote.owners_context, local, bytes, writes);
  const Region& to = writes ? remote.region : local;
  const Region& from = writes ? local : remote.region;
  if (remote.owners_context != nullptr) core::traffic::add(core::traffic::Path::ipc, bytes);
  std::unique_lock lock(mutex_);
  if (queue_without_a_turn(to, from, bytes) || queue_copy(copies_, to, from, bytes, remote.is_far)) return;
  lock.unlock();
  copy_between(to, from, bytes);
}

bool Window::reduce(const Region& from, const Target& to, int64_t bytes, device::Reduction reduction) {
  if (from.context == nullptr || !from.dense() || !to.layout->dense(to.count) || reduction.has_gaps()) return false;
  const Reached remote = reach(to, from, true);
  const Address sum = remote.region.lowest();
  if (!remote.is_open || remote.region.context != from.context || (sum | from.lowest()) % reduction.alignment() != 0)
    return false;
  const auto* kernels = device::Kernels::in(*from.context);
  if (kernels == nullptr) return false;
  const std::scoped_lock lock(mutex_);
  copies_.reduce(
      *kernels,
      {.inputs = {from.lowest(), sum}, .outputs = {sum}, .input_count = 2, .output_count = 1, .reduction = reduction},
      bytes);
  core::traffic::add(core::traffic::Path::kernel, bytes);
  return true;
}

std::vector<device::Event> Window::end_copies() {
  std::unique_lock lock(mutex_);
  std::vector recorded = copies_.submit();
  // Another thread may have submitted this one's copies.
  for (const device::Event& event : recorded) {
    std::erase_if(latest_events_, [&](const device::Event& earlier) { return earlier.context() == event.context(); });
    latest_events_.push_back(event);
  }
  const std::vector events = latest_events_;
  const std::vector in_transit = std::exchange(in_transit_, {});
  bytes_since_flush_ = 0;
  decltype(opened_) in_use;
  if (is_dynamic_) in_use.swap(opened_);
  lock.unlock();
  for (const device::Event& event : events) event.wait();
  return recorded;
}

}  // namespace gpurun::rma
