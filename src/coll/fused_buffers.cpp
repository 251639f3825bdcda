#include "coll/fused_buffers.hpp"

#include "core/copies.hpp"
#include "core/traffic.hpp"
#include "device/finish_flag.hpp"
#include "device/options.hpp"

namespace gpurun::coll {
namespace {

using core::Region;

int64_t bytes_in(const std::vector<Region>& blocks) { return blocks.front().bytes() * std::ssize(blocks); }

}  // namespace

FusedBuffers::~FusedBuffers() {
  if (is_copy()) make_ready();
}

bool FusedBuffers::suits_a_kernel(const std::vector<Region>& blocks, int64_t block_bytes) const {
  const Region& first = blocks.front();
  return first.context != nullptr && first.context == call_.receives[0].context &&
         first.layout->dense(first.count * std::ssize(blocks)) && first.bytes() == block_bytes &&
         (!is_reduction(call_.kind) || first.lowest() % call_.reduction.alignment() == 0);
}

std::optional<device::Export> FusedBuffers::expose(const std::vector<Region>& blocks) {
  const int64_t bytes = bytes_in(blocks);
  // For each bounce that is saved: a send and a receive are opened, or all who read one send open something.
  const int openings = call_.kind == Kind::bcast || call_.kind == Kind::reduce_scatter ? call_.size - 1 : 2;
  bool is_declined = false;
  auto exported = device::export_memory(blocks[0].lowest(), bytes, *blocks[0].context, [&](device::Export& place) {
    is_declined = !node_.ipc_cache.admit_if_it_pays(place, bytes, *blocks[0].context, openings);
    return !is_declined;
  });
  is_unshareable_ = is_unshareable_ || (!exported && !is_declined);
  return exported;
}

std::optional<device::Export> FusedBuffers::copy_sends() {
  core::Context& context = *call_.sends[0].context;
  const int64_t bytes = bytes_in(call_.sends);
  // A plan overlaps the steps of a longer call, and reads less in an Allreduce. Two kernels would take two turns.
  const int64_t most = call_.kind == Kind::allreduce && call_.size > 2 ? worth_two_steps - 1 : int64_t{1} << 20;
  if (bytes > most || shm::Node::time_sliced(context)) return std::nullopt;
  copy_ = device::DevicePool::take(bytes, context);
  if (!copy_) return std::nullopt;
  core::Copies copies;
  copies.pack(core::stretch(call_.sends[0].lowest(), bytes, &context), {copy_->address, &context}, bytes);
  copied_ = copies.submit().front();
  core::traffic::add(core::traffic::Path::bounce, bytes);
  device::Export place = *copy_;
  node_.ipc_cache.admit(place, shm::IpcCache::Owner::gpurun);
  return place;
}

Answer FusedBuffers::describe(shm::BufferDescriptor& buffers) try {
  if (!device::options().ipc || !device::options().kernels) return Answer::no;
  const bool is_bcast = call_.kind == Kind::bcast;
  const bool scatters_result = call_.kind == Kind::reduce_scatter;
  if (call_.is_in_place && (call_.kind == Kind::alltoall || scatters_result)) return Answer::no;
  const int64_t block_bytes = call_.receives[0].bytes();
  if (!suits_a_kernel(call_.receives, block_bytes) ||
      (!is_bcast && !suits_a_kernel(call_.sends, block_bytes * (scatters_result ? call_.size : 1)))) {
    return Answer::no;
  }
  const device::Context& context = *call_.receives[0].context;
  const bool takes_turns = shm::Node::time_sliced(context);
  // Such a result is opened only to save turns, and the call can do without.
  auto to = !scatters_result || takes_turns ? expose(call_.receives) : std::nullopt;
  if (scatters_result && !to) to.emplace();
  const bool may_be_unshareable = is_small_ && !is_unshareable_;
  auto from = (to || may_be_unshareable) && !is_bcast ? expose(call_.sends) : to;
  if (is_small_ && is_unshareable_) return Answer::no;
  if (!from && !is_bcast && !is_small_) from = copy_sends();
  buffers = {.block_bytes = block_bytes,
             .takes_turns = takes_turns,
             .is_copy = is_copy(),
             .wants_own_share = device::options().own_share,
             .send = from.value_or(device::Export{}),
             .receive = to.value_or(device::Export{}),
             .target = is_small_ ? device::PeerTarget::without_memory(context) : node_.peers.target_in(context)};
  return from && (to || is_copy()) ? Answer::yes : Answer::not_now;
} catch (const device::DriverError&) {  // A failure shows again on the call's other way.
  return Answer::no;
}

bool FusedBuffers::make_ready() try {
  if (is_ready_) return true;
  const Region& own = call_.receives[0];
  const device::Event written =
      is_copy() ? copied_ : device::FinishFlag::of(*own.context).record_default_stream(own.lowest());
  written.wait();
  return is_ready_ = true;
} catch (const device::DriverError&) {
  return false;
}

}  // namespace gpurun::coll
