#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/process.hpp"

/// Runs gpurun-probe, the program that loads the driver, the MPI, UCX or cuFile for a check.
namespace gpurun::doctor {

/// The probe or one of its modules. Throws an Error if it was not built or installed.
std::filesystem::path helper_file(std::string_view name);

/// What a probe said, and how it ended.
class Answers {
 public:
  explicit Answers(Captured captured);

  /// The last value given for `key`.
  [[nodiscard]] std::optional<std::string> operator[](std::string_view key) const;
  [[nodiscard]] std::vector<std::string> all(std::string_view key) const;
  /// Why the probe did not get to its end, in its own words if it had any.
  [[nodiscard]] std::string failure() const;
  /// The start of what the libraries and the launcher printed, on one line.
  [[nodiscard]] std::string chatter() const;

 private:
  Captured captured_;
  std::vector<std::pair<std::string, std::string>> pairs_;
  std::vector<std::string> other_lines_;
};

/// `words` is the whole command, which may begin with a launcher.
Answers run_command(const std::vector<std::string>& words, const Environment& environment);
Answers run_probe(std::vector<std::string> arguments, const Environment& environment);

}  // namespace gpurun::doctor
