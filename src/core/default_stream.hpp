#pragma once

#include "device/finish_flag.hpp"
#include "shm/node.hpp"

namespace gpurun::core {

/// Call it after the default stream has been found idle, so that later questions may be quicker.
inline void note_idle_default_stream(const device::Context& context) {
  device::FinishFlag::of(context).quicken_questions(shm::Node::time_sliced(context));
}

}  // namespace gpurun::core
