#pragma once

#include <poll.h>

#include <string>

#include "base/descriptor.hpp"

namespace gpurun {

/// The way from gpurun's stdin to rank 0.
class Input {
 public:
  /// With `around_launcher`, the launcher gets a pipe that stays silent and open, and rank 0 gets the input from
  /// gpurun itself where it can: Hydra fails if its input ends as the job does, or comes faster than rank 0 reads.
  /// Unless `is_wanted`, the job gets no input, and none is used up.
  Input(bool around_launcher, bool spans_nodes, bool is_wanted);

  /// For `Handoff::input`.
  [[nodiscard]] const std::string& handoff() const { return handoff_; }

  /// Call in the launcher's process, before exec.
  void connect() const;

  /// The launcher is in a session of its own, so a terminal's input is copied to it, while gpurun is in the foreground.
  /// This is what to wait for before `copy`.
  [[nodiscard]] pollfd awaited() const;
  void copy();
  [[nodiscard]] bool is_copying() const { return static_cast<bool>(copy_target_); }

 private:
  Descriptor source_;
  Descriptor copy_target_;
  std::string unsent_;
  Descriptor silent_, silent_writer_;
  std::string handoff_;
};

}  // namespace gpurun
