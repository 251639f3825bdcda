// Times what a rank does before it binds: read a topology file, find the GPUs, plan, and work out its variables.
// Usage: time-plan FILE.xml...

#include <fmt/format.h>

#include <ctime>
#include <filesystem>
#include <span>

#include "base/log.hpp"
#include "probe/hardware/topology.hpp"
#include "rank/node.hpp"

namespace {

using namespace gpurun;

/// CPU time: the work never waits, and other programs on the machine then matter little.
template <class Work>
double median_milliseconds(Work work) {
  constexpr int rounds = 21;
  std::vector<double> times;
  for (int round = 0; round < rounds; ++round) {
    const std::clock_t start = std::clock();
    work();
    times.push_back(1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  std::ranges::sort(times);
  return times[rounds / 2];
}

void time_file(const std::string& file) {
  const Settings settings;
  const rank::Node node = rank::probe_node({.topology = file}, settings, {});
  const int cores = static_cast<int>(node.machine.usable_cores().size());
  const auto plan_for = [&](const plan::Machine& machine, int ranks) {
    plan::rank_variables(machine, plan::make_plan(machine, ranks, settings), 0, {});
  };
  const auto read_and_plan_for = [&](int ranks) {
    return median_milliseconds([&] { plan_for(rank::probe_node({.topology = file}, settings, {}).machine, ranks); });
  };
  fmt::print("| {} | {} | {} | {} | {:.2f} | {:.2f} | {:.2f} |\n", std::filesystem::path(file).stem().string(), cores,
             node.machine.gpus.size(), std::filesystem::file_size(file) / 1024,
             read_and_plan_for(std::min(cores, rank::default_ranks(node, settings))), read_and_plan_for(cores),
             median_milliseconds([&] { plan_for(node.machine, cores); }));
}

}  // namespace

int main(int argc, char** argv) try {
  probe::assume_own_process();
  fmt::print("| Machine | Cores | GPUs | File, KiB | A rank a GPU, ms | A rank a core, ms | Of which planning, ms |\n");
  fmt::print("|---|---|---|---|---|---|---|\n");
  for (const char* file : std::span(argv + 1, argc - 1)) time_file(file);
} catch (const std::exception& failure) {
  log::error(failure.what());
  return 1;
}
