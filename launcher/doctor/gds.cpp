#include <fmt/format.h>
#include <unistd.h>

#include "base/text.hpp"
#include "config/spelling.hpp"
#include "doctor/answers.hpp"
#include "doctor/check.hpp"

namespace gpurun::doctor {
namespace {

Answers ask_cufile(const Subject& subject, bool allow_fallback) {
  Environment environment = subject.environment;
  // cuFile would leave its log in the working directory.
  environment["CUFILE_LOGFILE_PATH"] = subject.scratch / "cufile.log";
  if (!allow_fallback) environment["CUFILE_ALLOW_COMPAT_MODE"] = "false";
  Answers answers = run_probe({"gds", subject.scratch}, environment);
  // A probe that crashed has left it.
  if (const auto file = answers["file"]) unlink(file->c_str());
  return answers;
}

struct Cause {
  std::string detail;
  std::string remedy;
};

/// Why cuFile cannot go straight to the storage, as far as its own answers show.
std::optional<Cause> cause_of_fallback(const Subject& subject, const Answers& answers) {
  const std::string forced = config::lower_case(variable(subject.environment, "CUFILE_FORCE_COMPAT_MODE").value_or(""));
  if (forced == "true" || forced == "1")
    return Cause{"CUFILE_FORCE_COMPAT_MODE is set", "unset CUFILE_FORCE_COMPAT_MODE"};
  if (answers["forced"]) {
    return Cause{"cufile.json sets force_compat_mode",
                 R"(grep -n compat_mode "${CUFILE_ENV_PATH_JSON:-/etc/cufile.json}")"};
  }
  if (!answers["driver"]) {
    return Cause{"the nvidia-fs driver is not loaded, or not passed into this container",
                 "sudo modprobe nvidia_fs  # from the package nvidia-gds\n"
                 "# In Docker, start the container with: -e NVIDIA_GDS=enabled -v /run/udev:/run/udev:ro"};
  }
  if (!answers["direct"]) {
    return Cause{"the file system refuses O_DIRECT",
                 "cd /path/to/your/data && gpurun doctor  # on NVMe, Lustre or the like"};
  }
  return std::nullopt;
}

}  // namespace

Finding check_gds(const Subject& subject) {
  const Answers answers = ask_cufile(subject, true);
  if (const auto absent = answers["absent"]) return {Status::skip, {*absent}};
  const std::string folder = std::filesystem::path(answers["file"].value_or("./")).parent_path();
  const bool reads = answers["read"] == "works";

  auto cause = cause_of_fallback(subject, answers);
  if (!cause) {
    // cuFile falls back file by file without a word, unless it is forbidden to.
    const Answers strict = ask_cufile(subject, false);
    if (strict["read"] != "works") {
      cause = {fmt::format("it has no direct path to this file system or GPU ({})",
                           strict["read"].value_or(strict.failure())),
               "cd /path/to/your/data && gpurun doctor  # on NVMe, Lustre or the like\n"
               "/usr/local/cuda/gds/tools/gdscheck -p  # lists what is supported"};
    }
  }

  Finding finding;
  if (answers["opened"] && !cause) {
    finding.note(fmt::format("cuFile has real GPUDirect Storage, through {}", *answers["driver"]));
  } else if (answers["opened"]) {
    finding.flag(Status::warn, "cuFile has fallen back to compatibility mode, because " + cause->detail, cause->remedy);
  } else {
    finding.flag(
        Status::warn, fmt::format("cuFile does not start: {}", answers.failure()),
        "sudo modprobe nvidia_fs  # from the package nvidia-gds; or else:\nexport CUFILE_ALLOW_COMPAT_MODE=true");
  }
  if (answers["opened"]) {
    finding.note(fmt::format("reading a file in {}: {}", folder, answers["read"].value_or(answers.failure())));
    if (reads) finding.note("a batch read: " + answers["batch"].value_or(answers.failure()));
  }
  if (!reads || answers["batch"] != "works") {
    finding.flag(
        subject.program.loads("libcufile") ? Status::fail : Status::warn, "a program that needs those calls fails here",
        fmt::format("gpurun -n 2 {}  # MPI_File_read takes GPU pointers under gpurun, without cuFile", subject.app()));
  }
  return finding;
}

}  // namespace gpurun::doctor
