#pragma once

#include <list>

#include "pipeline/participant.hpp"
#include "pipeline/plan.hpp"

/// Where ranks take turns on a GPU, a call's one writer makes its readers' copies, so that all of them take one turn.
namespace gpurun::pipeline {

/// For a reader: where the writer of `piece` finds `to`. Nothing if the reader is to copy by itself.
std::optional<device::Export> expose_for_push(Participant& self, const shm::Pipe& pipe, const shm::Piece& piece,
                                              const Span& to);
/// For a reader that has failed. False while the writer is still copying into its memory.
bool withdraw_push(Participant& self) noexcept;

/// The writer's side.
class Pusher {
 public:
  explicit Pusher(Participant& self) : self_(self) {}
  /// The copies must have ended.
  ~Pusher();
  Pusher(const Pusher&) = delete;
  Pusher& operator=(const Pusher&) = delete;

  /// True if anything has changed.
  bool step();

 private:
  struct Running {
    shm::Push& push;
    device::Mapping destination{};
    Done done{};
  };

  void start(int reader, shm::Push& push);
  void end(std::list<Running>::iterator copy, shm::Push::State outcome);

  Participant& self_;
  std::list<Running> running_;
};

}  // namespace gpurun::pipeline
