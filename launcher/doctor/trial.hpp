#pragma once

#include <span>

#include "backends/choose.hpp"
#include "doctor/answers.hpp"
#include "doctor/check.hpp"

/// Two-rank jobs of the probe, on the MPI that the program loads.
namespace gpurun::doctor {

/// The named program. Where there is none, or it shows no MPI, it is given the MPI of the launcher that would start it.
probe::Program program_to_examine(const Subject& subject);

class Trial {
 public:
  /// With the MPI's own launcher on this node where there is one, since a scheduler would queue the jobs.
  explicit Trial(const Subject& subject);
  Trial(const Subject& subject, SiteLauncher launcher);

  /// Has the ranks say what the MPI is, and then try each of `families` on device memory until one ends the job.
  [[nodiscard]] Answers run_bare(std::span<const std::string> families = {}) const;
  /// The same, with the ranks started as gpurun starts a program under the present settings.
  [[nodiscard]] Answers run_through_gpurun(std::span<const std::string> families) const;

  [[nodiscard]] const SiteLauncher& launcher() const { return launcher_; }

 private:
  [[nodiscard]] Answers run(std::span<const std::string> families, bool through_gpurun) const;

  const Subject& subject_;
  Environment environment_;
  SiteLauncher launcher_;
};

}  // namespace gpurun::doctor
