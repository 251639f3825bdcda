#include "pmpi/host_buffers.hpp"

#include <algorithm>

#include "core/fetch.hpp"
#include "core/slow_paths.hpp"
#include "core/traffic.hpp"
#include "pmpi/session.hpp"

namespace gpurun::pmpi {
namespace {

using core::Packed;
using core::Region;
using device::Address;

const void* offset_by(const void* buffer, int64_t offset) {
  return reinterpret_cast<const void*>(reinterpret_cast<Address>(buffer) + offset);
}

bool is_read(Use use) { return use == Use::read || use == Use::both; }
bool is_written(Use use) { return use == Use::written || use == Use::both; }

Region on_host(Region region, Address base) {
  region.base = base;
  region.context = nullptr;
  return region;
}

}  // namespace

int64_t HostBuffers::extent_of(MPI_Datatype type) {
  MPI_Count lower_bound = 0;
  MPI_Count extent = 0;
  check(real.Type_get_extent_x(type, &lower_bound, &extent));
  return extent;
}

bool HostBuffers::any_on_device(const void* buffer, std::span<const Block> blocks, bool ends_only) {
  const auto on_device = [&](const Block& block) {
    return may_be_on_device({offset_by(buffer, block.offset), block.count, block.type});
  };
  // The MPI rejects the call before it touches any of them.
  if (std::ranges::any_of(blocks, [](const Block& block) { return bytes_of(block.count, block.type) < 0; }))
    return false;
  if (!ends_only) return std::ranges::any_of(blocks, on_device);
  const auto filled = [](const Block& block) { return block.count > 0; };
  const auto first = std::ranges::find_if(blocks, filled);
  return first != blocks.end() &&
         (on_device(*first) || on_device(*std::find_if(blocks.rbegin(), blocks.rend(), filled)));
}

void* HostBuffers::place(const void* buffer, std::span<Block> blocks, Shape shape, bool snapshot) {
  std::vector<Part> parts;
  const device::Context* context = nullptr;
  for (size_t first = 0, end = 0; first < blocks.size(); first = end) {
    Block joined = blocks[end++];
    if (joined.count == 0) continue;
    const int64_t extent = blocks.size() > 1 ? extent_of(joined.type) : 0;
    for (; end < blocks.size() && blocks[end].type == joined.type && blocks[end].use == joined.use &&
           blocks[end].offset == joined.offset + joined.count * extent;
         ++end) {
      joined.count += blocks[end].count;
    }
    const Located found = locate({offset_by(buffer, joined.offset), joined.count, joined.type}, comm_);
    if (found.region.bytes() == 0) continue;
    if (shape == Shape::typed && !found.type->twin_keeps_signature()) shape = Shape::mirrored;
    context = context != nullptr ? context : found.region.context;
    parts.push_back({found, joined.use});
  }
  if (parts.empty() || (context == nullptr && !snapshot)) return const_cast<void*>(buffer);

  std::byte* host = shape == Shape::mirrored ? place_mirrored(buffer, parts, context) : place_packed(parts, context);
  int64_t offset = 0;
  for (Block& block : shape == Shape::mirrored ? std::span<Block>() : blocks) {
    block.offset = offset;
    if (block.count == 0) continue;
    const auto type = blocks.size() == 1 ? parts[0].place.type : Datatype::of(block.type, comm_);
    offset += block.count * type->layout().size();
    block.type = type->packed_twin();
  }
  if (parts_.empty()) {
    parts_ = std::move(parts);
  } else {
    parts_.insert(parts_.end(), parts.begin(), parts.end());
  }
  return host;
}

std::byte* HostBuffers::allocate(size_t bytes, const device::Context* context) {
  auto& pool = device::PinnedPool::shared();
  return memory_.emplace_back(pinned_ && context != nullptr ? pool.take(bytes, *context) : pool.take_pageable(bytes))
      .get();
}

std::byte* HostBuffers::place_packed(std::span<Part> parts, const device::Context* context) {
  int64_t bytes = 0;
  for (Part& part : parts) part.host = std::exchange(bytes, bytes + part.place.region.bytes());
  std::byte* host = allocate(bytes, context);
  for (Part& part : parts) part.host += reinterpret_cast<Address>(host);
  return host;
}

std::byte* HostBuffers::place_mirrored(const void* buffer, std::span<Part> parts, const device::Context* context) {
  Address low = std::numeric_limits<Address>::max();
  Address high = 0;
  size_t bytes = 0;
  for (const Part& part : parts) {
    const Region& region = part.place.region;
    low = std::min(low, region.lowest());
    high = std::max(high, region.base + region.layout->high(region.count));
    bytes += region.bytes();
  }
  // The mirror keeps the alignment, and has room for the padding that a user's operation may touch.
  constexpr size_t slack = device::FreeList::alignment;
  low = low / slack * slack - slack;
  const size_t span = high + slack - low;
  std::byte* memory = span / 4 <= bytes + slack * slack
                          ? allocate(span, context)
                          : memory_.emplace_back(device::PinnedPool::take_sparse(span)).get();
  const Address shift = reinterpret_cast<Address>(memory) - low;
  for (Part& part : parts) {
    part.mirrored = true;
    part.host = part.place.region.base + shift;
    if (!part.place.region.dense() && part.use != Use::none)
      part.in_transit = allocate(part.place.region.bytes(), context);
  }
  return reinterpret_cast<std::byte*>(reinterpret_cast<Address>(buffer) + shift);
}

const device::Context* HostBuffers::context_if_pageable() const {
  const bool is_pinned = std::ranges::all_of(memory_, &device::PinnedPool::is_pinned);
  return is_pinned || parts_.empty() ? nullptr : parts_[0].place.region.context;
}

Packed HostBuffers::Part::packed() const {
  if (in_transit != nullptr) return Packed::host(in_transit);
  return {mirrored ? on_host(place.region, host).lowest() : host};
}

void HostBuffers::fetch() {
  fetch_in_case();
  if (session.spans_nodes && core::slow_paths::blamed() == SlowReason::remote_peer) count_as_sent_far();
}

void HostBuffers::count_as_sent_far() const {
  for (const Part& part : parts_) {
    if (is_read(part.use) && part.place.region.context != nullptr)
      core::traffic::add(core::traffic::Path::far_staged, part.place.region.bytes());
  }
}

void HostBuffers::fetch_in_case() {
  stored_ = false;
  core::Copies copies;
  const bool is_lone = std::ranges::count_if(parts_, is_read, &Part::use) == 1;
  for (const Part& part : parts_) {
    if (!is_read(part.use)) continue;
    if (part.place.region.context != nullptr) {
      core::slow_paths::note_copy(part.place.region.bytes());
      core::traffic::add(core::traffic::Path::staged, part.place.region.bytes());
    }
    is_lone ? core::Fetch(part.place.region, part.packed(), part.place.region.bytes()).wait()
            : copies.pack(part.place.region, part.packed(), part.place.region.bytes());
  }
  copies.wait();
  for (const Part& part : parts_) {
    if (!is_read(part.use) || part.in_transit == nullptr) continue;
    copies.unpack(on_host(part.place.region, part.host), part.packed(), part.place.region.bytes());
  }
}

void HostBuffers::store(core::Copies& copies, int64_t limit) {
  if (std::exchange(stored_, true)) return;
  for (const Part& part : parts_) {
    if (!is_written(part.use)) continue;
    const int64_t bytes = std::min(limit, part.place.region.bytes());
    if (part.in_transit != nullptr) copies.pack(on_host(part.place.region, part.host), part.packed(), bytes);
    copies.unpack(part.place.region, part.packed(), bytes);
    core::traffic::add(core::traffic::Path::staged, bytes);
  }
}

void HostBuffers::store_and_wait(int64_t limit) {
  core::Copies copies;
  store(copies, limit);
  copies.wait();
}

}  // namespace gpurun::pmpi
