#pragma once

#include "core/task.hpp"
#include "p2p/held_copies.hpp"
#include "p2p/inbox.hpp"
#include "pipeline/engine.hpp"

namespace gpurun::p2p {

/// The receiving half of all protocols: copies as much of a payload as a region holds. If the sender waits for
/// that, the GPU itself tells it, so the receiver may be anywhere by then.
class Delivery : public core::Task {
 public:
  /// `layout_owner` keeps the region's layout alive.
  Delivery(shm::Node& node, pipeline::Engine& engine, Arrival arrival, const core::Region& region,
           std::shared_ptr<const void> layout_owner);

 private:
  bool start(core::Copies& copies) override;
  [[nodiscard]] bool is_watched() const override { return !reads_eager_pool_; }
  void release(std::span<const device::Event> events) noexcept override;
  void finish() noexcept override;

  /// False if the payload is to come through host memory after all.
  bool pull(core::Copies& copies);
  bool open();
  void remind_sender();
  /// False until all pieces have arrived.
  bool read_pieces();
  void read_spilled();

  shm::Node& node_;
  pipeline::Engine& engine_;
  int member_;
  shm::Descriptor& descriptor_;
  shm::Node::Member& sender_;
  core::Region region_;
  std::shared_ptr<const void> layout_owner_;
  int64_t bytes_;
  /// Whose stream does the copy, if any.
  device::Context* context_;
  bool reads_eager_pool_ = false;
  std::optional<HeldCopies::Clock::time_point> reminded_;
  device::Mapping source_;
  std::shared_ptr<pipeline::Schedule> pieces_;
};

}  // namespace gpurun::p2p
