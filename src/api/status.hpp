#pragma once

#include <gpurun/gpurun.h>

#include <functional>
#include <stdexcept>
#include <string>

namespace gpurun::api {

/// A failure with a status of its own. An `Error` becomes GPURUN_ERROR_SETUP, and all else GPURUN_ERROR_SYSTEM.
class StatusError : public std::runtime_error {
 public:
  StatusError(gpurun_status code, const std::string& text) : std::runtime_error(text), status(code) {}

  gpurun_status status;
};

/// Runs the body of an exported function, and turns what it throws into a status and the thread's last error.
gpurun_status with_status(const std::function<void()>& body);

inline void require(bool holds, const char* complaint) {
  if (!holds) throw StatusError(GPURUN_ERROR_ARGUMENT, complaint);
}

}  // namespace gpurun::api
