#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace gpurun {

/// The statuses that gpurun itself exits with, as `env` and `timeout` do.
enum class ExitStatus : int { own_error = 125, cannot_run = 126, not_found = 127 };

/// A failure that the user can act on: what is wrong, and what to do about it.
class Error : public std::runtime_error {
 public:
  Error(const std::string& cause, std::string remedy, ExitStatus status = ExitStatus::own_error)
      : std::runtime_error(cause), remedy_(std::move(remedy)), status_(status) {}

  [[nodiscard]] const std::string& remedy() const { return remedy_; }
  [[nodiscard]] ExitStatus status() const { return status_; }

 private:
  std::string remedy_;
  ExitStatus status_;
};

}  // namespace gpurun
