#include "exec/mps.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "base/error.hpp"
#include "base/host_name.hpp"
#include "base/log.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "config/spelling.hpp"

namespace gpurun::mps {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr const char* program_name = "nvidia-cuda-mps-control";
constexpr const char* pipes_variable = "CUDA_MPS_PIPE_DIRECTORY";
constexpr const char* list_variable = "CUDA_VISIBLE_DEVICES";
// From Volta on. One more fails to start CUDA.
constexpr int most_clients = 48;

/// What a daemon's record in the job's folder holds.
struct Daemon {
  std::string program;
  fs::path pipes;

  Captured tell(std::string_view command, Environment environment, std::chrono::seconds time_limit) const {
    environment[pipes_variable] = pipes;
    return capture({program}, time_limit, environment, fmt::format("{}\n", command));
  }

  [[nodiscard]] bool answers(const Environment& environment) const {
    std::error_code ignored;
    return fs::exists(pipes / "control", ignored) && tell("get_server_list", environment, 10s).status == 0;
  }

  /// Keeps other jobs from starting, joining or stopping it meanwhile.
  [[nodiscard]] Descriptor lock() const {
    Descriptor folder(open(pipes.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    flock(folder.get(), LOCK_EX);
    return folder;
  }

  [[nodiscard]] std::optional<probe::Process> process() const {
    const auto id = parse_number<pid_t>(config::trimmed(read_file(pipes / "nvidia-cuda-mps-control.pid")));
    const auto found = id ? probe::find_process(*id) : std::nullopt;
    return found && std::string_view(program_name).starts_with(found->name) ? found : std::nullopt;
  }
};

/// Nothing if a scheduler has killed the daemon of this record, and the user has started another in its place.
std::optional<Daemon> recorded_in(const fs::path& record) {
  const auto lines = split(read_file(record), "\n");
  if (lines.size() != 2) return std::nullopt;
  const Daemon daemon{lines[0], lines[1]};
  std::error_code is_gone;
  const auto started = fs::last_write_time(daemon.pipes / "nvidia-cuda-mps-control.pid", is_gone);
  if (!is_gone && started > fs::last_write_time(record, is_gone) + 70s) return std::nullopt;
  return daemon;
}

/// Jobs that were given one pipe folder share its daemon. Each has a record, and the last to end stops it.
bool some_job_uses(const Daemon& daemon) {
  const auto is_the_same = [&](const fs::path& record) {
    const auto other = recorded_in(record);
    std::error_code ignored;
    return other && fs::equivalent(other->pipes, daemon.pipes, ignored);
  };
  return std::ranges::any_of(JobFolder::find(""), [&](const JobFolder& job) {
    return std::ranges::any_of(job.files("daemon-"), is_the_same);
  });
}

std::string lasting_name(const plan::Gpu& gpu) { return gpu.is_mig() || gpu.uuid.empty() ? gpu.entry : gpu.uuid; }

/// A daemon numbers its GPUs anew for its clients, so that an index would mean another GPU. UUIDs keep their meaning.
std::string with_uuids(const std::string& list, const std::vector<plan::Gpu>& gpus) {
  auto entries = split(list, ", ");
  for (auto& entry : entries) {
    const auto gpu = std::ranges::find(gpus, entry, &plan::Gpu::entry);
    if (gpu != gpus.end() && parse_number<int>(entry)) entry = lasting_name(*gpu);
  }
  return fmt::format("{}", fmt::join(entries, ","));
}

/// Gives what the daemon said, for when it does not answer, and a status other than 0 if none was started.
Captured launch(const Daemon& daemon, const fs::path& logs, const std::string& gpu_list, Environment environment) {
  environment[pipes_variable] = daemon.pipes;
  environment.emplace("CUDA_MPS_LOG_DIRECTORY", logs);
  environment.erase("LD_PRELOAD");
  if (!gpu_list.empty()) environment[list_variable] = gpu_list;
  auto started = capture({daemon.program, "-d"}, 60s, environment);
  const bool may_answer = started.status == 0 || daemon.process();
  for (int attempt = 0; may_answer && attempt < 250 && !daemon.answers(environment); ++attempt) {
    std::this_thread::sleep_for(20ms);
  }
  started.output += read_file(logs / "control.log");
  return started;
}

bool ends_within(const probe::Process& process, std::chrono::milliseconds time) {
  for (; time > 0ms && process.is_alive(); time -= 10ms) std::this_thread::sleep_for(10ms);
  return !process.is_alive();
}

void start(const JobFolder& folder, const std::vector<plan::Gpu>& gpus, Environment& environment) {
  require_program(environment);
  std::vector<std::string> names;
  if (environment.contains(list_variable)) std::ranges::transform(gpus, std::back_inserter(names), lasting_name);
  const std::string gpu_list = fmt::format("{}", fmt::join(names, ","));
  // Ranks to which the scheduler gave different GPUs each need a daemon that has theirs.
  const auto chosen_pipes = variable(environment, pipes_variable);
  const auto key = fmt::format("{:08x}", chosen_pipes ? 0 : static_cast<unsigned>(std::hash<std::string>{}(gpu_list)));
  const fs::path own_folder = folder.path() / ("mps-" + key);
  const fs::path record = folder.path() / ("daemon-" + key);

  const Descriptor turn(open((folder.path() / "mps.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  flock(turn.get(), LOCK_EX);
  const std::string program = fs::absolute(find_in_path(program_name, environment).front());
  const Daemon own{program, fs::absolute(chosen_pipes.value_or(own_folder))};
  if (!fs::exists(record)) {
    fs::create_directories(own.pipes);
    const Descriptor among_jobs = own.lock();
    const Daemon running{program, chosen_pipes.value_or("/tmp/nvidia-mps")};
    const bool is_running = running.answers(environment);
    if (is_running && !some_job_uses(own))
      return log::explain_once("mps", fmt::format("using the MPS daemon that runs in {}", running.pipes.native()));
    // The record comes first, in case this rank is killed in between.
    folder.publish(record.filename(), fmt::format("{}\n{}", own.program, own.pipes.native()));
    if (is_running) {
      log::explain_once("mps", fmt::format("sharing another job's MPS daemon in {}", own.pipes.native()));
    } else {
      fs::create_directory(own_folder);
      const Captured started = launch(own, own_folder, gpu_list, environment);
      // Somebody else's daemon was there first, and had not yet begun to answer. It is not this job's to stop.
      if (started.status != 0) fs::remove(record);
      std::ofstream(own_folder / "said") << config::trimmed(started.output);
    }
  }
  // A client that finds no daemon runs without MPS, and says nothing.
  if (!own.answers(environment)) {
    throw Error("the MPS daemon did not start: " + read_file(own_folder / "said"),
                "Run `gpurun doctor`, or run without --mps.");
  }
  log::explain_once("mps", fmt::format("started an MPS daemon for this job in {}", own.pipes.native()));
  environment.emplace(pipes_variable, own.pipes);
  if (!gpu_list.empty()) environment[list_variable] = with_uuids(environment[list_variable], gpus);
}

/// Empty if it is of use. Every rank of the node comes to the same answer.
std::string why_not_needed(const Settings& settings, const std::vector<plan::Gpu>& gpus, int ranks,
                           const Environment& environment) {
  // Slurm then shows each rank its own GPUs alone.
  const bool has_own_gpus = environment.contains("SLURM_GPUS_PER_TASK") ||
                            contains(variable(environment, "SLURM_TRES_PER_TASK").value_or(""), "gpu");
  const auto ranks_per_gpu = (ranks * settings.place.gpus_per_rank + std::ssize(gpus) - 1) / std::ssize(gpus);
  if (has_own_gpus || ranks_per_gpu < 2) return "no ranks share a GPU";
  if (ranks_per_gpu > most_clients) return fmt::format("it serves {} ranks on a GPU at most", most_clients);
  return find_in_path(program_name, environment).empty() ? fmt::format("{} is not in PATH", program_name) : "";
}

}  // namespace

void require_program(const Environment& environment) {
  if (find_in_path(program_name, environment).empty()) {
    throw Error(fmt::format("launch.mps is on, but {} is not in PATH on {}", program_name, host_name()),
                "Install it (it comes with the NVIDIA driver), or give --mps=false.");
  }
}

void provide(const Settings& settings, const JobFolder& folder, const std::vector<plan::Gpu>& gpus, int ranks,
             Environment& environment) {
  if (settings.launch.mps == Settings::Switch::off) return;
  const bool is_required = settings.launch.mps == Settings::Switch::on;
  if (gpus.empty() || gpus.front().vendor != plan::Vendor::nvidia) {
    return (is_required ? log::warning_once : log::explain_once)("mps",
                                                                 "MPS is not started, because there is no NVIDIA GPU");
  }
  if (is_required) return start(folder, gpus, environment);
  if (const auto reason = why_not_needed(settings, gpus, ranks, environment); !reason.empty()) {
    return log::explain_once("mps", "MPS is not started, because " + reason);
  }
  try {
    start(folder, gpus, environment);
  } catch (const Error& failure) {
    log::warning_once("mps", fmt::format("ranks take turns on their GPU, because {}", failure.what()));
  }
}

void stop(const JobFolder& folder) {
  for (const auto& record : folder.files("daemon-")) {
    const auto daemon = recorded_in(record);
    if (!daemon) continue;
    const Descriptor among_jobs = daemon->lock();
    std::error_code ignored;
    fs::remove(record, ignored);
    if (some_job_uses(*daemon)) continue;
    const auto process = daemon->process();
    daemon->tell("quit", current_environment(), 15s);
    // A server whose client was killed in a kernel may never finish. It is in the daemon's process group.
    if (process && !ends_within(*process, 5s))
      kill(getpgid(process->id) == process->id ? -process->id : process->id, SIGKILL);
  }
}

}  // namespace gpurun::mps
