// Plans for the collectives that only move data.
#include "coll/call.hpp"
#include "core/select.hpp"

namespace gpurun::coll {
namespace {

using pipeline::Plan;
using shm::only;

/// The root gives each other rank a slice, and those exchange them.
void scatter_and_allgather(const Call& call, Plan& plan) {
  const auto slice_for = [&](int rank) {
    return slice_of(call.receives[0], rank - static_cast<int>(rank > call.root), call.size - 1);
  };
  if (call.rank != call.root) {
    plan.receives.push_back({slice_for(call.rank), only(call.root)});
    const shm::Ranks others = shm::ranks_below(call.size) & ~only(call.root) & ~only(call.rank);
    plan.sends.push_back({.from = slice_for(call.rank), .readers = others, .follows = 0});
  }
  for (int peer = 0; peer < call.size; ++peer) {
    if (peer == call.root || peer == call.rank) continue;
    if (call.rank == call.root) plan.sends.push_back({slice_for(peer), only(peer)});
    if (call.rank != call.root) plan.receives.push_back({slice_for(peer), only(peer)});
  }
}

void exchange_in_place(const Call& call, Plan& plan) {
  for (int peer = 0; peer < call.size; ++peer) {
    if (peer == call.rank || call.receives[peer].bytes() == 0) continue;
    plan.receives.push_back({.to = call.receives[peer], .writers = only(peer), .follows = plan.sends.size()});
    plan.sends.push_back({.from = call.receives[peer], .readers = only(peer), .is_overwritten = true});
  }
}

}  // namespace

Plan plan_movement(const Call& call, bool spans_gpus) {
  Plan plan{.owners = call.owners};
  const shm::Ranks peers = shm::ranks_below(call.size) & ~(call.is_in_place ? only(call.rank) : 0);
  int64_t sent = 0;
  const auto send = [&](const core::Region& region, shm::Ranks readers, int tag = 0) {
    if (region.bytes() > 0 && readers != 0) plan.sends.push_back({region, readers, tag});
    sent += region.bytes();
  };
  const auto receive = [&](const core::Region& region, shm::Ranks writer, int tag = 0) {
    if (region.bytes() > 0 && writer != 0) plan.receives.push_back({region, writer, tag});
  };
  const auto send_to_each = [&] {
    for (int peer = 0; peer < std::ssize(call.sends); ++peer) send(call.sends[peer], peers & only(peer));
  };
  const auto receive_from_each = [&] {
    for (int peer = 0; peer < std::ssize(call.receives); ++peer) receive(call.receives[peer], peers & only(peer));
  };

  switch (call.kind) {
    case Kind::bcast:
      if (spans_gpus && call.size > 2 && call.receives[0].bytes() >= worth_spreading) {
        scatter_and_allgather(call, plan);
        return plan;
      }
      call.rank == call.root ? send(call.receives[0], peers & ~only(call.root))
                             : receive(call.receives[0], only(call.root));
      break;
    case Kind::gather:
      if (!call.is_in_place) send(call.sends[0], only(call.root));
      receive_from_each();
      break;
    case Kind::scatter:
      send_to_each();
      if (!call.is_in_place) receive(call.receives[0], only(call.root));
      break;
    case Kind::allgather:
      send(call.sends[0], peers);
      receive_from_each();
      break;
    case Kind::alltoall:
      call.is_in_place ? exchange_in_place(call, plan) : (send_to_each(), receive_from_each());
      break;
    default:
      for (size_t edge = 0; edge < call.targets.size(); ++edge) {
        const auto [rank, tag] = call.targets[edge];
        if (rank >= 0) send(call.sends[call.sends.size() > 1 ? edge : 0], only(rank), tag);
      }
      for (size_t edge = 0; edge < call.sources.size(); ++edge) {
        const auto [rank, tag] = call.sources[edge];
        if (rank >= 0) receive(call.receives[edge], only(rank), tag);
      }
  }
  plan.fans_out = call.kind == Kind::bcast || call.kind == Kind::scatter;
  plan.completes_alone = call.kind <= Kind::scatter && sent <= core::sent_eagerly;
  return plan;
}

}  // namespace gpurun::coll
