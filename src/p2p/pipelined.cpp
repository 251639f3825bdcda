#include "device/options.hpp"
#include "p2p/protocols.hpp"

namespace gpurun::p2p {

std::optional<Placement> place_pipelined(Sender& sender, const Outgoing& message) {
  shm::Heap& heap = sender.node.heap();
  if (device::options().device_pool == 0 || !message.payload.one_context || !heap.has_room() ||
      !sender.can_share_gpu_memory_with(message.member)) {
    return std::nullopt;
  }
  shm::SharedCall& call = shm::SharedCall::make(heap, 2);
  const auto schedule = std::make_shared<pipeline::Schedule>(
      sender.node, shm::JoinedCall(&call, {&heap}), std::vector{sender.node.self(), message.member}, 0,
      pipeline::Plan{.sends = {{message.payload, shm::only(1)}}, .is_message = true, .owners = {message.layout_owner}});
  sender.engine.start(schedule, false);
  return Placement{.state = shm::Descriptor::State::on_gpu, .offset = heap.offset_of(&call), .schedule = schedule};
}

}  // namespace gpurun::p2p
