#include "staging/group_work.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "device/options.hpp"
#include "staging/traffic.hpp"

namespace gpurun::staging {
namespace {

using Kind = GroupCall::Kind;

int64_t number_bytes(device::Number number) {
  constexpr std::array<int64_t, 10> bytes{1, 1, 2, 2, 4, 4, 8, 8, 4, 8};
  return bytes[static_cast<size_t>(number)];
}

}  // namespace

Ballot cast_ballot(const GroupCall& call, int member, const Region& send, const Region& receive) {
  Ballot ballot{.member = member, .call = call};
  const Context* context = receive.context;
  if (context == nullptr || send.context != context || !send.dense() || !receive.dense()) return ballot;
  if (!device::options().ipc || !device::options().kernels) return ballot;
  if (call.kind == Kind::allreduce && (send.lowest() | receive.lowest()) % number_bytes(call.number) != 0)
    return ballot;
  const auto from = device::export_memory(send.lowest(), send.bytes(), *context);
  const auto to = device::export_memory(receive.lowest(), receive.bytes(), *context);
  if (!from || !to) return ballot;
  context->settle();
  return {true, context->under_mps(), member, context->uuid(), call, *from, *to};
}

bool unanimous(std::span<const Ballot> ballots) {
  return std::ranges::all_of(ballots, [&](const Ballot& each) { return each.willing && each.call == ballots[0].call; });
}

bool time_sliced(std::span<const Ballot> ballots) {
  return std::ranges::any_of(ballots, [&](const Ballot& each) {
    return !each.under_mps && std::ranges::count(ballots, each.gpu, &Ballot::gpu) > 1;
  });
}

GroupWork::GroupWork(std::span<const Ballot> ballots, int rank, Context& context)
    : ballots_(ballots), rank_(rank), context_(context) {
  for (int each = 0; each < std::ssize(ballots); ++each) {
    if (&*std::ranges::find(ballots, ballots[each].gpu, &Ballot::gpu) == &ballots[each]) workers_.push_back(each);
  }
}

bool GroupWork::prepare() {
  if (std::ranges::find(workers_, rank_) == workers_.end()) return true;
  kernels_ = device::Kernels::in(context_);
  if (kernels_ == nullptr) return false;
  const auto reach = [&](int rank, const device::Export& place) {
    if (rank == rank_) return place.address;
    open_.push_back(device::Imports::shared().open(ballots_[rank].member, place, context_));
    return reinterpret_cast<Address>(open_.back().get());
  };
  try {
    for (int rank = 0; rank < std::ssize(ballots_); ++rank) {
      sends_.push_back(reach(rank, ballots_[rank].send));
      receives_.push_back(reach(rank, ballots_[rank].receive));
    }
  } catch (const device::DriverError& failure) {
    log::explain_once("group", std::string("collectives go through host memory: ") + failure.what());
    return false;
  }
  return true;
}

void GroupWork::run() {
  traffic::add(traffic::Path::kernel, ballots_[0].call.block_bytes);
  if (kernels_ == nullptr) return;
  ballots_[0].call.kind == Kind::allreduce ? reduce() : exchange();
  context_.wait();
}

// Each worker reduces one slice for everybody, so all members get the same bits.
void GroupWork::reduce() const {
  const GroupCall& call = ballots_[0].call;
  const int64_t slice = (call.block_bytes / std::ssize(workers_) + 256) / 256 * 256;
  const int64_t begin = std::min(call.block_bytes, slice * (std::ranges::find(workers_, rank_) - workers_.begin()));
  const int64_t end = std::min(call.block_bytes, begin + slice);
  uint64_t bits = 0;
  for (size_t rank = 0; rank < ballots_.size(); ++rank) bits |= sends_[rank] | receives_[rank];

  const auto launch = [&](int64_t from, int64_t to, bool wide) {
    device::ReduceJob job{
        .members = static_cast<int>(ballots_.size()), .op = call.op, .number = call.number, .wide = wide};
    job.count = (to - from) / (wide ? 16 : number_bytes(call.number));
    for (int rank = 0; rank < job.members; ++rank) {
      job.inputs[rank] = sends_[rank] + from;
      job.outputs[rank] = receives_[rank] + from;
    }
    kernels_->launch(job);
  };
  // A second launch for the tail is not worth it for a few numbers.
  const bool wide = bits % 16 == 0 && (end % 16 == 0 || end - begin > 1 << 20);
  const int64_t tail = wide ? std::max(begin, end / 16 * 16) : begin;
  launch(begin, tail, true);
  launch(tail, end, false);
}

void GroupWork::exchange() const {
  const GroupCall& call = ballots_[0].call;
  device::ExchangeJob job{};
  uint64_t bits = call.block_bytes;
  for (int rank = 0; rank < std::ssize(ballots_); ++rank) {
    bits |= sends_[rank] | receives_[rank];
    if (call.kind != Kind::bcast || rank == call.root) job.sources[job.source_count++] = sends_[rank];
    if (ballots_[rank].gpu != ballots_[rank_].gpu) continue;
    job.source_offsets[job.destination_count] = call.kind == Kind::alltoall ? rank * call.block_bytes : 0;
    job.destinations[job.destination_count++] = receives_[rank];
  }
  job.unit = device::widest_unit(bits);
  job.units = call.block_bytes / job.unit;
  kernels_->launch(job);
}

}  // namespace gpurun::staging
