#include <fmt/format.h>

#include <set>

#include "base/text.hpp"
#include "doctor/answers.hpp"
#include "doctor/check.hpp"

namespace gpurun::doctor {
namespace {

Answers ask_ucx(const Subject& subject, Environment environment) {
  environment["UCX_LOG_FILE"] = "stderr";
  const auto& mpi = subject.program.mpi;
  return run_probe({"ucx", mpi && !mpi->is_static ? mpi->path.native() : ""}, environment);
}

/// The first UCX_* variable without which the probe's answer to `key` is yes.
std::optional<std::string> variable_at_fault(const Subject& subject, std::string_view key) {
  for (const auto& [name, value] : subject.environment) {
    if (!name.starts_with("UCX_")) continue;
    Environment without = subject.environment;
    without.erase(name);
    if (ask_ucx(subject, without)[key] == "yes") return name;
  }
  return std::nullopt;
}

void blame(const Subject& subject, const std::string& name, Status gravity, Finding& finding) {
  finding.flag(gravity, fmt::format("the cause is {}={}", name, shell_quote(subject.environment.at(name))),
               "unset " + shell_quote(name));
}

}  // namespace

Finding check_ucx(const Subject& subject) {
  const Answers answers = ask_ucx(subject, subject.environment);
  if (answers["absent"]) return {Status::skip, {"UCX is not installed"}};
  Finding finding{.details = {fmt::format("UCX {}, in {}", answers["version"].value_or("of unknown version"),
                                          answers["library"].value_or("libucp.so.0"))}};
  if (answers["opens"] != "yes") {
    // Open MPI turns to another transport, unless it is told to use this one.
    const bool needed = answers["needed"] || variable(subject.environment, "OMPI_MCA_pml") == "ucx";
    const Status gravity = needed ? Status::fail : Status::warn;
    const std::string detail = fmt::format("it cannot be opened: {}. {}", answers.failure(), answers.chatter());
    if (const auto name = variable_at_fault(subject, "opens")) {
      finding.note(detail);
      blame(subject, *name, gravity, finding);
    } else {
      finding.flag(gravity, detail, "UCX_LOG_LEVEL=debug ucx_info -w -u t");
    }
    return finding;
  }

  const auto listed = answers.all("transport");
  finding.note(fmt::format("transports: {}", fmt::join(std::set(listed.begin(), listed.end()), ", ")));
  if (answers["cuda"] == "yes") {
    finding.note("it handles CUDA memory");
  } else if (!answers["gpu"]) {
    finding.note("it does not handle CUDA memory here, where there is no NVIDIA GPU to use");
  } else if (const auto name = variable_at_fault(subject, "cuda")) {
    finding.note("it does not handle CUDA memory, though it could");
    blame(subject, *name, Status::warn, finding);
  } else {
    finding.flag(
        Status::warn, "it does not handle CUDA memory: its CUDA modules were not built, or do not load",
        fmt::format("gpurun -n 2 {}  # gpurun moves device buffers itself\n"
                    "UCX_MODULE_LOG_LEVEL=warn ucx_info -d | grep -i cuda  # shows a module that does not load",
                    subject.app()));
  }
  return finding;
}

}  // namespace gpurun::doctor
