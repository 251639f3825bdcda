#include "core/copies.hpp"
#include "core/slow_paths.hpp"
#include "core/traffic.hpp"
#include "p2p/protocols.hpp"

namespace gpurun::p2p {

std::optional<Placement> place_eager(Sender& sender, const Outgoing& message) {
  const core::Region& payload = message.payload;
  const int64_t bytes = payload.bytes();
  const auto block = sender.node.host_memory.take_eager(bytes, payload.context);
  if (!block) return std::nullopt;
  core::slow_paths::note_copy(bytes);
  core::Copies copies;
  copies.pack(payload, core::Packed::host(block->memory.get()), bytes);
  // A blocking call sees its copy end, and tells the receiver itself.
  const device::Event written =
      copies
          .submit(message.is_blocking || message.is_in_exchange ? device::Watchers::this_process
                                                                : device::Watchers::node)
          .front();
  core::traffic::add(core::traffic::Path::shared_memory, bytes);
  return Placement{shm::Descriptor::State::in_eager_pool, block->place.offset, {}, written, block->memory};
}

}  // namespace gpurun::p2p
