// The rules of placement, checked on seeded random machines against a search that knows nothing of the planner.

#include <gtest/gtest.h>

#include <bit>
#include <climits>
#include <set>

#include "machines.hpp"

namespace gpurun::plan::testing {
namespace {

/// The number of ranks next to their GPU, and the fewest cores of any rank. Greater is better.
using Score = std::pair<int, int>;

bool is_near(const Gpu& gpu, int core) { return !gpu.near || gpu.near->contains(core); }

/// Tries every GPU and every set of cores for every rank.
class BruteForce {
 public:
  BruteForce(const Machine& machine, int ranks, std::optional<int> width)
      : ranks_(ranks), width_(width), gpu_load_(machine.gpus.size()), core_load_(machine.usable_cores().size()) {
    const std::vector<int> cores = machine.usable_cores();
    for (const Gpu& gpu : machine.gpus) {
      unsigned& near = near_.emplace_back();
      for (std::size_t i = 0; i < cores.size(); ++i) near |= is_near(gpu, cores[i]) ? 1U << i : 0;
    }
    choose_gpus(0);
  }

  Score best{-1, 0};

 private:
  void choose_gpus(std::size_t first) {
    if (std::ssize(chosen_) == ranks_) {
      if (std::ranges::max(gpu_load_) - std::ranges::min(gpu_load_) <= 1) choose_cores(0, {0, INT_MAX});
      return;
    }
    for (std::size_t gpu = first; gpu < near_.size(); ++gpu) {
      chosen_.push_back(gpu);
      ++gpu_load_[gpu];
      choose_gpus(gpu);
      --gpu_load_[gpu];
      chosen_.pop_back();
    }
  }

  void choose_cores(int rank, Score score) {
    if (rank == ranks_) {
      best = std::max(best, score);
      return;
    }
    const int cores = static_cast<int>(core_load_.size());
    unsigned open = 0;
    for (int core = 0; core < cores; ++core) open |= core_load_[core] < (ranks_ + cores - 1) / cores ? 1U << core : 0;
    for (unsigned set = open; set != 0; set = (set - 1) & open) {
      if (width_ && std::popcount(set) != *width_) continue;
      for (int core = 0; core < cores; ++core) core_load_[core] += static_cast<int>(set >> core & 1);
      choose_cores(rank + 1, {score.first + ((set & ~near_[chosen_[rank]]) == 0 ? 1 : 0),
                              std::min(score.second, std::popcount(set))});
      for (int core = 0; core < cores; ++core) core_load_[core] -= static_cast<int>(set >> core & 1);
    }
  }

  int ranks_;
  std::optional<int> width_;
  std::vector<unsigned> near_;
  std::vector<std::size_t> chosen_;
  std::vector<int> gpu_load_;
  std::vector<int> core_load_;
};

bool is_near(const Machine& machine, const Placement& rank) {
  return std::ranges::all_of(rank.cores, [&](int core) {
    return std::ranges::any_of(rank.gpus, [&](int gpu) { return is_near(machine.gpus[gpu], core); });
  });
}

Score score_of(const Machine& machine, const Plan& plan) {
  Score score{0, INT_MAX};
  for (const Placement& rank : plan.ranks) {
    score = {score.first + (is_near(machine, rank) ? 1 : 0), std::min<int>(score.second, rank.cores.size())};
  }
  return score;
}

void expect_balanced_gpus(const Machine& machine, const std::vector<Placement>& ranks, int gpus_per_rank) {
  std::vector<int> load(machine.gpus.size());
  for (const Placement& rank : ranks) {
    EXPECT_EQ(std::ssize(std::set(rank.gpus.begin(), rank.gpus.end())), gpus_per_rank);
    for (const int gpu : rank.gpus) ++load[gpu];
  }
  EXPECT_LE(std::ranges::max(load) - std::ranges::min(load), 1);
}

void expect_own_gpu_in_shared_list(const Plan& plan, std::size_t local_rank) {
  if (plan.visible != Settings::Visible::shared) return;
  const Placement& rank = plan.ranks[local_rank];
  EXPECT_EQ(rank.device, local_rank % plan.shared_gpus.size());
  EXPECT_EQ(std::ranges::count(rank.gpus, plan.shared_gpus[rank.device]), 1);
  EXPECT_EQ(std::set(plan.shared_gpus.begin(), plan.shared_gpus.end()).size(), plan.shared_gpus.size());
}

void expect_sound(const Machine& machine, const Plan& plan, int ranks, const Settings& settings) {
  ASSERT_EQ(std::ssize(plan.ranks), ranks);
  expect_balanced_gpus(machine, plan.ranks, settings.place.gpus_per_rank);
  std::vector<int> load(machine.cores.size());
  for (std::size_t local_rank = 0; const Placement& rank : plan.ranks) {
    EXPECT_FALSE(rank.cores.empty());
    EXPECT_EQ(rank.cpus, rank.cores) << "a core outside the allocation";
    for (const int core : rank.cores) ++load[core];
    expect_own_gpu_in_shared_list(plan, local_rank++);
    if (settings.place.bind == Settings::Bind::near) {
      EXPECT_EQ(rank.far.empty(), is_near(machine, rank));
    }
  }
  const int cores = static_cast<int>(machine.usable_cores().size());
  EXPECT_LE(std::ranges::max(load), (ranks + cores - 1) / cores);
  if (settings.place.bind == Settings::Bind::all && !settings.place.cores_per_rank) {
    EXPECT_EQ(std::ssize(load) - std::ranges::count(load, 0), cores);
  }
}

Settings random_settings(std::mt19937& random, const Machine& machine, int ranks) {
  Settings settings = permissive_settings();
  if (draw(random, 0, 2) == 0) settings.place.visible = Settings::Visible::shared;
  const int widest = static_cast<int>(machine.usable_cores().size()) / ranks;
  if (widest > 0 && draw(random, 0, 3) == 0) settings.place.cores_per_rank = draw(random, 1, widest);
  return settings;
}

void compare_with_brute_force(int machines, int most_cores, int most_ranks) {
  for (int seed = 0; seed < machines && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    const Machine machine = random_machine(random, most_cores, 4);
    const int ranks = draw(random, 1, most_ranks);
    const Settings settings = random_settings(random, machine, ranks);
    const Plan plan = make_plan(machine, ranks, settings);
    expect_sound(machine, plan, ranks, settings);
    EXPECT_EQ(score_of(machine, plan), BruteForce(machine, ranks, settings.place.cores_per_rank).best);
  }
}

TEST(Optimal, EqualsBruteForceWithCoresToSpare) { compare_with_brute_force(600, 8, 3); }

TEST(Optimal, EqualsBruteForceWhereCoresAreScarce) { compare_with_brute_force(600, 5, 5); }

TEST(Optimal, EqualsBruteForceWithMoreRanksThanCores) { compare_with_brute_force(200, 3, 7); }

TEST(Sound, OnLargerMachinesWithEverySetting) {
  for (int seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    const Machine machine = random_machine(random, 64, 12);
    const int ranks = draw(random, 1, seed % 2 == 0 ? 8 : 80);
    Settings settings = random_settings(random, machine, ranks);
    if (draw(random, 0, 2) == 0) settings.place.bind = Settings::Bind::all;
    const int gpus = static_cast<int>(machine.gpus.size());
    if (draw(random, 0, 1) == 0) settings.place.gpus_per_rank = draw(random, 1, std::min(gpus, 4));
    if (gpus % settings.place.gpus_per_rank != 0) settings.place.visible = Settings::Visible::mask;

    const Plan plan = make_plan(machine, ranks, settings);
    expect_sound(machine, plan, ranks, settings);
    if (settings.place.visible == Settings::Visible::mask) {
      EXPECT_TRUE(std::ranges::is_sorted(plan.ranks, {}, &Placement::gpus));
    }
  }
}

TEST(Sound, GpusStayBalancedThoughEachBoundRankSeesOtherCpus) {
  for (int seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    Machine machine = random_machine(random, 16, 8);
    const int ranks = draw(random, 1, 20);
    const int gpus = static_cast<int>(machine.gpus.size());
    Settings settings;
    settings.place.gpus_per_rank = draw(random, 1, std::min(gpus, 3));
    if (gpus % settings.place.gpus_per_rank == 0 && seed % 2 == 0) settings.place.visible = Settings::Visible::shared;

    std::vector<Placement> placements;
    for (int rank = 0; rank < ranks; ++rank) {
      const int own = draw(random, 0, static_cast<int>(machine.cores.size()) - 1);
      for (Core& core : machine.cores) core.usable = core.cpus[0] == own ? core.cpus : IdList{};
      const Plan plan = plan_bound_rank(machine, rank, ranks, settings);
      placements.push_back(plan.ranks[rank]);
      EXPECT_EQ(placements.back().cpus, IdList{own});
      EXPECT_EQ(plan.warnings.empty(), is_near(machine, placements.back()));
      expect_own_gpu_in_shared_list(plan, rank);
    }
    expect_balanced_gpus(machine, placements, settings.place.gpus_per_rank);
  }
}

}  // namespace
}  // namespace gpurun::plan::testing
