#include "core/copies.hpp"
#include "core/traffic.hpp"
#include "device/device_pool.hpp"
#include "device/kernels.hpp"
#include "p2p/protocols.hpp"

namespace gpurun::p2p {

std::optional<Placement> place_in_bounce_buffer(Sender& sender, const Outgoing& message) {
  const core::Region& payload = message.payload;
  if (!payload.one_context || !sender.can_share_gpu_memory_with(message.member)) return std::nullopt;
  // Only a kernel lets the receiver copy many small ones together.
  if (payload.bytes() <= core::sent_eagerly && device::Kernels::if_loaded(*payload.context) == nullptr)
    return std::nullopt;
  if (!sender.may_wait_on_gpu(payload)) return std::nullopt;
  const auto buffer = device::DevicePool::take(payload.bytes(), *payload.context, device::DevicePool::Use::may_wait);
  if (!buffer) return std::nullopt;
  device::Export exported = *buffer;
  sender.node.ipc_cache.admit(exported, shm::IpcCache::Owner::gpurun);
  core::traffic::add(core::traffic::Path::bounce, payload.bytes());
  if (!message.is_blocking && sender.held.takes(payload))
    return Placement{shm::Descriptor::State::held, 0, exported, {}, buffer};
  core::Copies copies;
  copies.pack(payload, {buffer->address, payload.context}, payload.bytes());
  return Placement{shm::Descriptor::State::on_gpu, 0, exported, copies.submit(device::Watchers::node).front(), buffer};
}

}  // namespace gpurun::p2p
