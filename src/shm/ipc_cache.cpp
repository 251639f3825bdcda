#include "shm/ipc_cache.hpp"

#include <algorithm>
#include <utility>

#include "device/options.hpp"
#include "shm/node.hpp"

namespace gpurun::shm {
namespace {

// Zero stands for an unused place.
uint64_t listed_id(uint64_t allocation_id) { return allocation_id + 1; }

}  // namespace

bool IpcCache::admit(device::Export& place, Owner owner) {
  const std::scoped_lock lock(mutex_);
  const auto known = admitted_.find(place.allocation_start);
  if (known != admitted_.end() && known->second.place.allocation_id == place.allocation_id) {
    place.kept_at = known->second.place.kept_at;
    return true;
  }
  node_.reclaimer.start();
  retire_freed(place);
  constexpr size_t smallest_pool = size_t{2} << 30;
  const size_t limit = device::options().ipc_cache;
  const bool is_pool = allows_a_pool_ && pool_ == 0 && limit >= smallest_pool && place.bytes_held() > limit;
  const size_t bytes = owner == Owner::program && !is_pool ? place.bytes_held() : 0;
  auto& kept = node_.member(node_.self()).kept;
  const size_t places = kept.size() - (owner == Owner::program ? Node::most_contexts : 0);
  if (bytes > limit - admitted_bytes_ || admitted_.size() >= places) return false;
  if (is_pool) pool_ = place.allocation_start;
  auto* unused = std::ranges::find_if(kept, [](const auto& id) { return id == 0; });
  *unused = listed_id(place.allocation_id);
  place.kept_at = static_cast<int>(unused - kept.begin()) + 1;
  admitted_.emplace(place.allocation_start, Admitted{place, bytes});
  admitted_bytes_ += bytes;
  return true;
}

bool IpcCache::admit_if_it_pays(device::Export& place, int64_t bytes, const device::Context& context, int openings) {
  using namespace std::chrono_literals;
  constexpr auto opening = 250us;
  constexpr auto launch = 8us;
  constexpr auto turn = 150us;
  constexpr int64_t bytes_a_nanosecond = 1000;
  std::unique_lock lock(mutex_);
  const auto known = admitted_.find(place.allocation_start);
  const bool is_new = known == admitted_.end() || known->second.place.allocation_id != place.allocation_id;
  if (is_new && device::options().device_pool > 0) {
    retire_freed(place);
    if (bounced_.size() > Node::most_kept_allocations) bounced_.erase(bounced_.begin());
    auto& [cost, last_use] = bounced_[place.allocation_id];
    cost += openings * launch + std::chrono::nanoseconds(bytes / bytes_a_nanosecond);
    if (static_cast<uint64_t>(bytes) >= device::options().shared_gpu_collective_limit && Node::time_sliced(context)) {
      // Uses that follow each other closely share a turn. Each further filling of the pool takes two.
      const auto now = std::chrono::steady_clock::now();
      const int64_t refills = (bytes - 1) / static_cast<int64_t>(device::options().device_pool);
      cost += openings * (std::min<std::chrono::nanoseconds>(now - last_use.value_or(now), turn) + refills * 2 * turn);
      last_use = now;
    }
    // Ids grow, so one below that has outlived another.
    if (youngest_freed_ && place.allocation_id > *youngest_freed_ && cost < openings * opening) return false;
  }
  lock.unlock();
  return admit(place);
}

void IpcCache::retire_freed(const device::Export& newcomer) {
  auto next = admitted_.upper_bound(newcomer.allocation_start);
  if (next != admitted_.begin()) {
    const device::Export& before = std::prev(next)->second.place;
    if (before.allocation_start + before.allocation_bytes > newcomer.allocation_start) retire(std::prev(next));
  }
  while (next != admitted_.end() && next->first < newcomer.allocation_start + newcomer.allocation_bytes)
    next = retire(next);

  // A few each time, so that a full cache costs each send little.
  constexpr size_t most_questions = 4;
  for (size_t left = std::min(most_questions, admitted_.size()); left > 0; --left) {
    next = admitted_.upper_bound(last_asked_);
    if (next == admitted_.end()) next = admitted_.begin();
    last_asked_ = next->first;
    if (!device::is_allocated(next->second.place)) retire(next);
  }
}

IpcCache::AdmittedByStart::iterator IpcCache::retire(AdmittedByStart::iterator freed) {
  node_.member(node_.self()).kept[freed->second.place.kept_at - 1] = 0;
  ++node_.retirements();
  youngest_freed_ = std::max(youngest_freed_.value_or(0), freed->second.place.allocation_id);
  if (freed->first == pool_) pool_ = 0;
  admitted_bytes_ -= freed->second.counted_bytes;
  return admitted_.erase(freed);
}

void IpcCache::collect_retired() {
  const uint64_t retirements = node_.retirements();
  if (std::exchange(retirements_seen_, retirements) == retirements) return;
  std::erase_if(opened_, [&](const auto& entry) {
    const auto& [owner, id] = entry.first;
    if (node_.member(owner).kept[entry.second.kept_at - 1] == listed_id(id)) return false;
    retired_.push_back(entry.second.start);
    retired_bytes_ += entry.second.bytes;
    return true;
  });
}

void IpcCache::close_retired() {
  retired_.clear();
  retired_bytes_ = 0;
}

device::Mapping IpcCache::open_anew(const device::Export& place, const device::Context& context) {
  try {
    return device::open_allocation(place, context);
  } catch (const device::DriverError&) {
    // Some drivers refuse while what lay at the same address is open.
    if (retired_.empty()) throw;
  }
  close_retired();
  return device::open_allocation(place, context);
}

device::Mapping IpcCache::open(int member, const device::Export& place, const device::Context& context) {
  const std::scoped_lock lock(mutex_);
  collect_retired();
  if (retired_bytes_ > device::options().ipc_cache / 4) close_retired();
  const auto within = [&](const device::Mapping& start) {
    return device::Mapping(start, start.get() + (place.address - place.allocation_start));
  };
  if (const auto known = opened_.find({member, place.allocation_id}); known != opened_.end()) {
    if (known->second.context == &context) return within(known->second.start);
    // The driver opens an allocation in one context only.
    opened_.erase(known);
  }
  node_.reclaimer.start();
  const device::Mapping start = open_anew(place, context);
  if (place.kept_at != 0)
    opened_.emplace(std::pair(member, place.allocation_id), Opened{&context, place.kept_at, place.bytes_held(), start});
  return within(start);
}

bool IpcCache::is_open(int member, const device::Export& place) {
  const std::scoped_lock lock(mutex_);
  return opened_.contains({member, place.allocation_id});
}

size_t IpcCache::give_back_freed() {
  std::vector<device::Mapping> closing;
  const std::scoped_lock lock(mutex_);
  for (auto next = admitted_.begin(); next != admitted_.end();)
    next = device::is_allocated(next->second.place) ? std::next(next) : retire(next);
  collect_retired();
  closing.swap(retired_);
  retired_bytes_ = 0;
  return closing.size();
}

void IpcCache::close_all() {
  const std::scoped_lock lock(mutex_);
  node_.member(node_.self()).reclaims.are_given = false;
  opened_.clear();
  close_retired();
}

}  // namespace gpurun::shm
