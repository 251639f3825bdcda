#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <map>
#include <thread>

#include "doctor/probe/protocol.hpp"
#include "doctor/trial.hpp"

namespace gpurun::doctor {
namespace {

using Names = std::vector<std::string>;

/// What became of each family of calls that was tried.
struct Results {
  std::map<std::string, std::string> outcomes;
  /// Why some were not.
  std::string obstacle;
  std::string built = "unknown";
  std::string turned_on = "unknown";

  [[nodiscard]] bool all_work() const {
    return obstacle.empty() && std::ranges::all_of(outcomes, [](const auto& each) { return each.second == "works"; });
  }
};

/// Takes what one job found off the front of `families`.
void collect(const Answers& answers, Names& families, Results& results) {
  results.built = answers["built"].value_or(results.built);
  results.turned_on = answers["on"].value_or(results.turned_on);
  if (!answers["ready"]) {
    results.obstacle = answers["error"].value_or(fmt::format("{}. {}", answers.failure(), answers.chatter()));
    families.clear();
    return;
  }
  while (!families.empty()) {
    const auto outcome = answers[families.front()];
    results.outcomes[families.front()] = outcome.value_or(answers.failure());
    families.erase(families.begin());
    if (!outcome) break;
  }
}

/// A family that ends its job must not take the others with it, so the rest go on in a new one.
Results try_in_turn(const Trial& trial, Names families, bool through_gpurun) {
  Results results;
  do {
    collect(through_gpurun ? trial.run_through_gpurun(families) : trial.run_bare(families), families, results);
  } while (!families.empty());
  return results;
}

Results try_side_by_side(const Trial& trial, const Names& families) {
  // Few, since each job holds two CUDA contexts.
  std::vector<Names> shares(std::clamp(std::thread::hardware_concurrency() / 2, 2U, 5U));
  for (std::size_t index = 0; index < families.size(); ++index)
    shares[index % shares.size()].push_back(families[index]);
  std::vector<std::future<Results>> running;
  running.reserve(shares.size());
  for (const Names& share : shares) {
    running.push_back(std::async(std::launch::async, try_in_turn, std::cref(trial), share, false));
  }
  Results all = running.front().get();
  for (auto& each : std::span(running).subspan(1)) {
    Results results = each.get();
    all.outcomes.merge(results.outcomes);
    if (all.obstacle.empty()) all.obstacle = results.obstacle;
  }
  return all;
}

/// One line for each outcome, with the families that had it.
void describe(const Results& results, std::string_view heading, Finding& finding) {
  std::map<std::string, Names> by_outcome;
  for (const std::string family : protocol::families) {
    if (results.outcomes.contains(family)) by_outcome[results.outcomes.at(family)].push_back(family);
  }
  if (results.all_work()) return finding.note(fmt::format("{}: every family of calls works", heading));
  for (const auto& [outcome, families] : by_outcome) {
    finding.note(fmt::format("{}: {}: {}", heading, outcome, fmt::join(families, ", ")));
  }
  if (!results.obstacle.empty()) finding.note(fmt::format("{}: no test could run: {}", heading, results.obstacle));
}

void judge(const Subject& subject, const Results& bare, const Results& served, Finding& finding) {
  const std::string launch = "-n 2 " + subject.app();
  if (!served.all_work()) {
    const bool preloaded = subject.settings().launch.preload;
    if (preloaded && subject.settings().buffers.mode == Settings::BufferMode::staged) {
      return finding.flag(Status::fail, "device buffers fail although gpurun moves them",
                          fmt::format("GPURUN_BUFFERS_SHARED_MEMORY=false GPURUN_BUFFERS_IPC=false "
                                      "GPURUN_BUFFERS_KERNELS=false gpurun --buffers staged {}",
                                      launch));
    }
    return finding.flag(
        Status::fail, "with the present settings, a program that passes GPU pointers to this MPI fails",
        fmt::format("{}gpurun --buffers staged {}", preloaded ? "" : "GPURUN_LAUNCH_PRELOAD=true ", launch));
  }
  if (bare.all_work()) return;
  const std::string through_gpurun = fmt::format("gpurun {}  # gpurun moves what the MPI cannot", launch);
  if (bare.turned_on == "yes") {
    finding.flag(Status::warn, "the MPI says that it takes GPU pointers, but some calls do not", through_gpurun);
  } else if (bare.built == "yes") {
    finding.flag(Status::warn, "CUDA support is built but off, so GPU pointers work only under gpurun",
                 fmt::format("{}\ngpurun --buffers direct {}  # or turn the support on", through_gpurun, launch));
  } else {
    finding.flag(Status::warn, "this MPI is not CUDA-aware, so GPU pointers work only under gpurun", through_gpurun);
  }
}

}  // namespace

Finding check_cuda_aware(const Subject& subject) {
  const auto& mpi = subject.program.mpi;
  if (!mpi || mpi->is_static) return {Status::skip, {"there is no shared MPI library to ask"}};
  const Trial trial(subject);
  const Answers cuda = run_probe({"cuda"}, subject.environment);
  const bool no_gpu = !cuda["gpus"];
  const Names families = no_gpu ? Names{} : Names(protocol::families.begin(), protocol::families.end());

  Results bare;
  Results served;
  // A scheduler would make one job wait for another.
  const bool overlap = !no_gpu && !subject.one_at_a_time && trial.launcher().backend->family;
  if (overlap) {
    auto serving = std::async(std::launch::async, try_in_turn, std::cref(trial), families, true);
    bare = try_side_by_side(trial, families);
    served = serving.get();
  }
  // A GPU that is nearly full may have room for one job and no more.
  if (!overlap || !bare.obstacle.empty()) bare = try_in_turn(trial, families, false);

  Finding finding{.details = {"built: " + bare.built, "turned on: " + bare.turned_on}};
  if (bare.outcomes.empty()) {
    // The gpu or mpi check has the cause and its remedy.
    finding.status = Status::skip;
    finding.note("tested: no, because " + (no_gpu ? cuda.failure() : "two ranks could not start: " + bare.obstacle));
    return finding;
  }
  if (!overlap || !served.obstacle.empty()) served = try_in_turn(trial, families, true);
  describe(bare, "tested", finding);
  describe(served, "under gpurun", finding);
  judge(subject, bare, served, finding);
  return finding;
}

}  // namespace gpurun::doctor
