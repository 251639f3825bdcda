#include "pmpi/collective_arguments.hpp"

#include <numeric>

#include "pmpi/datatype.hpp"
#include "pmpi/kernel_operators.hpp"
#include "pmpi/roles.hpp"
#include "pmpi/session.hpp"

namespace gpurun::pmpi {
namespace {

using coll::Kind;
using device::Address;
using Side = Collective::Side;

/// How many blocks of each side count on this rank.
struct Blocks {
  int sent;
  int received;
  bool is_in_place;
};

Blocks count_blocks(const Collective& call, int rank, int size) {
  const int at_root = static_cast<int>(rank == call.root);
  Blocks blocks{1, 1, call.from.buffer == MPI_IN_PLACE};
  if (call.kind == Kind::bcast) return {0, 1, false};
  if (call.kind == Kind::scatter) {
    blocks.is_in_place = at_root != 0 && call.to.buffer == MPI_IN_PLACE;
    return {at_root * size, static_cast<int>(!blocks.is_in_place), blocks.is_in_place};
  }
  if (call.kind == Kind::neighbours) {
    const Neighbours near(call.comm);
    return {call.sends_one_block ? std::min(near.destinations, 1) : near.destinations, near.sources, false};
  }
  if (call.kind == Kind::alltoall) blocks.sent = size;
  if (!is_reduction(call.kind)) blocks.received = size;
  if (call.kind == Kind::gather || call.kind == Kind::reduce) blocks.received *= at_root;
  blocks.is_in_place = blocks.is_in_place && blocks.received > 0;
  if (call.kind == Kind::exscan && rank == 0 && !blocks.is_in_place) blocks.received = 0;
  if (blocks.is_in_place) blocks.sent = 0;
  return blocks;
}

bool is_complete(const Side& side, int blocks) {
  return blocks == 0 || (side.buffer != MPI_IN_PLACE && (side.count >= 0 || (side.counts && side.places)));
}

MPI_Count count_of(const Side& side, int block) { return side.count >= 0 ? side.count : side.counts[block]; }
MPI_Datatype type_of(const Side& side, int block) { return side.types != nullptr ? side.types[block] : side.type; }

Elements block_of(const Side& side, int block) {
  MPI_Count lower_bound = 0;
  MPI_Count unit = quick_facts.size_of(side.type);
  if (side.types != nullptr) unit = 1;
  if (unit == 0) check(real.Type_get_extent_x(side.type, &lower_bound, &unit));
  const int64_t place = side.count >= 0 ? block * side.count : side.places[block];
  return {reinterpret_cast<const void*>(reinterpret_cast<Address>(side.buffer) + place * unit), count_of(side, block),
          type_of(side, block)};
}

bool add_regions(const Side& side, int blocks, MPI_Comm comm, std::vector<core::Region>& regions, coll::Call& call) {
  if (!is_complete(side, blocks)) return false;
  regions.reserve(blocks);
  for (int block = 0; block < blocks; ++block) {
    const int64_t bytes = bytes_of(count_of(side, block), type_of(side, block));
    if (bytes < 0) return false;
    if (bytes == 0) {
      regions.push_back(core::stretch(0, 0, nullptr));
    } else if (side.count >= 0 && block > 0) {
      regions.push_back(regions.back());
      regions.back().base += side.count * regions.back().layout->extent();
    } else {
      Elements elements = block_of(side, block);
      if (side.count >= 0) elements.count *= blocks;
      Located found = locate(elements, comm);
      found.region.count = count_of(side, block);
      regions.push_back(found.region);
      const bool is_freed_some_day = found.type.use_count() > 0;
      if (is_freed_some_day && (call.owners.empty() || call.owners.back() != found.type))
        call.owners.push_back(std::move(found.type));
    }
  }
  return true;
}

bool describe_reduction(const Collective& arguments, Blocks blocks, coll::Call& call) {
  const Side& to = arguments.to;
  const auto reduction = reduction_for(to.type, arguments.op);
  if (!reduction || (to.count < 0 && !to.counts)) return false;
  call.reduction = *reduction;
  int64_t total = to.count;
  int64_t own = to.count;
  if (call.kind == Kind::reduce_scatter) {
    for (int rank = 0; rank < call.size; ++rank) call.shares.push_back(count_of(to, rank));
    if (std::ranges::min(call.shares) < 0) return false;
    total = std::reduce(call.shares.begin(), call.shares.end());
    own = call.shares[call.rank];
  }
  const auto numbers = [&](const void* buffer, int64_t count) {
    if (count == 0) return core::stretch(0, 0, nullptr);
    const core::Region found = locate({buffer, count, to.type}, MPI_COMM_NULL).region;
    return core::stretch(found.base, found.layout->high(count), found.context);
  };
  const void* operand = blocks.is_in_place ? to.buffer : arguments.from.buffer;
  if (operand == MPI_IN_PLACE || (blocks.received > 0 && to.buffer == MPI_IN_PLACE)) return false;
  call.is_in_place = blocks.received > 0 && operand == to.buffer;
  call.sends = {numbers(operand, total)};
  if (blocks.received > 0) call.receives = {numbers(to.buffer, own)};
  return true;
}

}  // namespace

bool leans_to_device(const Collective& arguments, int rank, int size) {
  const Blocks blocks = count_blocks(arguments, rank, size);
  if (is_reduction(arguments.kind)) {
    const auto is_on_device = [&](const Side& side) { return may_be_on_device({side.buffer, 1, side.type}); };
    return (blocks.sent > 0 && is_on_device(arguments.from)) || (blocks.received > 0 && is_on_device(arguments.to));
  }
  bool has_data = false;
  const auto is_on_device = [&](const Side& side, int count) {
    for (int block = 0; block < count && is_complete(side, count); ++block) {
      if (bytes_of(count_of(side, block), type_of(side, block)) <= 0) continue;
      has_data = true;
      return may_be_on_device(block_of(side, block));
    }
    return false;
  };
  return is_on_device(arguments.from, blocks.sent) || is_on_device(arguments.to, blocks.received) ||
         (!has_data && session.node->has_gpu_users());
}

std::optional<coll::Call> describe(const Collective& arguments, int rank, int size) {
  if (arguments.root < 0 || arguments.root >= size) return std::nullopt;
  const Blocks blocks = count_blocks(arguments, rank, size);
  coll::Call call{arguments.kind, rank, size, arguments.root, blocks.is_in_place};
  if (is_reduction(call.kind))
    return describe_reduction(arguments, blocks, call) ? std::optional(std::move(call)) : std::nullopt;
  if (!add_regions(arguments.from, blocks.sent, arguments.comm, call.sends, call) ||
      !add_regions(arguments.to, blocks.received, arguments.comm, call.receives, call)) {
    return std::nullopt;
  }
  if (call.kind == Kind::allgather && call.is_in_place) call.sends = {call.receives[rank]};
  if (call.kind != Kind::neighbours) return call;
  const Neighbours near(arguments.comm);
  if (!near.has_topology()) return std::nullopt;
  near.list(arguments.comm, call);
  return call;
}

}  // namespace gpurun::pmpi
