#include "base/log.hpp"
#include "core/slow_paths.hpp"
#include "device/options.hpp"
#include "p2p/protocols.hpp"

namespace gpurun::p2p {

using core::slow_paths::blame;

bool Sender::can_share_gpu_memory_with(int member) {
  if (!device::options().ipc) {
    log::explain_once("ipc", "CUDA IPC is not used: buffers.ipc is off");
    return false;
  }
  const shm::Node::Member& receiver = node.member(member);
  return !receiver.has_no_context && !receiver.cannot_import_from[node.self()] && progress_thread.start();
}

// A small one may have to be revoked at once, and needs somewhere to go.
bool Sender::may_wait_on_gpu(const core::Region& payload) {
  return payload.bytes() > core::sent_eagerly ||
         (node.host_memory.has_eager_pool(*payload.context) && credit.allows_zero_copy());
}

std::optional<Placement> place_zero_copy(Sender& sender, const Outgoing& message) {
  const core::Region& payload = message.payload;
  if (!sender.may_wait_on_gpu(payload)) return std::nullopt;
  blame(payload.dense() ? SlowReason::no_ipc : SlowReason::strided);
  if (!payload.dense() || !sender.can_share_gpu_memory_with(message.member)) return std::nullopt;
  shm::IpcCache& cache = sender.node.ipc_cache;
  bool is_declined = false;
  const auto exported =
      device::export_memory(payload.lowest(), payload.bytes(), *payload.context, [&](device::Export& place) {
        const bool can_bounce = message.member != sender.node.self() && !message.overflows_pool;
        is_declined =
            !(can_bounce ? cache.admit_if_it_pays(place, payload.bytes(), *payload.context) : cache.admit(place)) &&
            !message.takes_any_allocation;
        return !is_declined;
      });
  blame(exported || is_declined ? SlowReason::large_allocation : SlowReason::not_exportable);
  if (!exported && !is_declined)
    log::explain_once("export", "a buffer needs a further copy: CUDA IPC shares only memory from cudaMalloc");
  if (!exported) return std::nullopt;
  return Placement{.state = shm::Descriptor::State::preparing, .exported = *exported};
}

}  // namespace gpurun::p2p
