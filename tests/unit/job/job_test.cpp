#include <gtest/gtest.h>

#include <fstream>
#include <random>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "probe/job/allocation.hpp"
#include "probe/job/elf.hpp"
#include "probe/job/rank_context.hpp"

namespace gpurun::probe {
namespace {

using namespace std::chrono_literals;

const Environment slurm_task{{"SLURM_JOB_ID", "7"},
                             {"SLURM_STEP_ID", "0"},
                             {"SLURM_PROCID", "6"},
                             {"SLURM_STEP_NUM_TASKS", "7"},
                             {"SLURM_LOCALID", "0"},
                             {"SLURM_NODEID", "3"},
                             {"SLURM_STEP_TASKS_PER_NODE", "2(x3),1"}};
const Environment openmpi_rank{{"OMPI_COMM_WORLD_RANK", "1"},
                               {"OMPI_COMM_WORLD_SIZE", "2"},
                               {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
                               {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}};

Environment with(Environment environment, const Environment& changes) {
  overlay(environment, changes);
  return environment;
}

RankContext context_of(const Environment& environment, const std::vector<Process>& parents = {}) {
  return detect_rank(environment, "", parents).value_or(RankContext{.launcher = "none"});
}

TEST(RankContext, SlurmLocalSizeComesFromTheNodesEntry) {
  EXPECT_EQ(context_of(slurm_task).local_size, 1);
  EXPECT_EQ(context_of(with(slurm_task, {{"SLURM_NODEID", "2"}})).local_size, 2);
  EXPECT_THROW(context_of(with(slurm_task, {{"SLURM_NODEID", "4"}})), Error);
}

TEST(RankContext, BatchScriptsAndInteractiveShellsAreNotRanks) {
  Environment batch = slurm_task;
  batch.erase("SLURM_STEP_NUM_TASKS");
  EXPECT_EQ(context_of(batch).launcher, "none");
  EXPECT_EQ(context_of(with(slurm_task, {{"SLURM_STEP_ID", "4294967290"}})).launcher, "none");
  const auto terminal = with(slurm_task, {{"SLURM_PTY_PORT", "1"}, {"SLURM_TASK_PID", "0"}});
  EXPECT_EQ(context_of(terminal).launcher, "none");
  EXPECT_EQ(context_of(with(terminal, {{"SLURM_TASK_PID", std::to_string(getpid())}})).launcher, "slurm");
}

TEST(RankContext, TheNearestDaemonDecidesBetweenNestedLaunchers) {
  const auto both = with(slurm_task, openmpi_rank);
  const Process shell{.id = 5, .name = "bash"};
  const Process mpirun{.id = 4, .name = "prterun"};
  const Process step{.id = 3, .name = "slurmstepd"};
  EXPECT_EQ(context_of(both, {shell, mpirun, step}).launcher, "openmpi");
  EXPECT_EQ(context_of(both, {shell, step, mpirun}).launcher, "slurm");
  EXPECT_EQ(context_of(both, {shell}).launcher, "openmpi");
}

TEST(RankContext, JobIdIsSharedWithinAStepOnly) {
  const auto id = context_of(slurm_task).job_id;
  EXPECT_EQ(context_of(with(slurm_task, {{"SLURM_PROCID", "5"}})).job_id, id);
  EXPECT_NE(context_of(with(slurm_task, {{"SLURM_STEP_ID", "1"}})).job_id, id);
}

TEST(RankContext, FluxWithoutItsCommandAssumesEvenBlocks) {
  const Environment job{
      {"PATH", "/nowhere"}, {"FLUX_JOB_SIZE", "5"}, {"FLUX_JOB_NNODES", "2"}, {"FLUX_TASK_LOCAL_ID", "0"}};
  EXPECT_EQ(context_of(with(job, {{"FLUX_TASK_RANK", "0"}})).local_size, 3);
  EXPECT_EQ(context_of(with(job, {{"FLUX_TASK_RANK", "3"}})).local_size, 2);
}

TEST(Allocation, FluxTaskMaps) {
  EXPECT_EQ(flux_tasks_beside("[[0,1,3,1],[1,1,1,1]]", 2), 3);
  EXPECT_EQ(flux_tasks_beside("[[0,1,3,1],[1,1,1,1]]", 3), 1);
  EXPECT_EQ(flux_tasks_beside("[[0,2,1,2],[0,1,1,1]]", 2), 3);
  EXPECT_EQ(flux_tasks_beside("[[0,2,1,2],[0,1,1,1]]", 3), 2);
  EXPECT_EQ(flux_tasks_beside("[[0,2,1,1]]", 2), std::nullopt);
  EXPECT_EQ(flux_tasks_beside("flux-job: no such job at all", 0), std::nullopt);
}

TEST(Allocation, TasksOfEachScheduler) {
  EXPECT_EQ(allocated_tasks({{"SLURM_JOB_ID", "1"}}), std::nullopt);
  EXPECT_EQ(allocated_tasks({{"SLURM_JOB_ID", "1"}, {"SLURM_NTASKS_PER_NODE", "4"}, {"SLURM_NNODES", "2"}}), 8);
  EXPECT_EQ(allocated_tasks({{"LSB_DJOB_NUMPROC", "6"}}), 6);
  const std::string file = testing::TempDir() + "nodes-" + std::to_string(getpid());
  std::ofstream(file) << "a\na\nb\n";
  EXPECT_EQ(allocated_tasks({{"PBS_NODEFILE", file}}), 3);
  EXPECT_EQ(allocated_nodes({{"PBS_NODEFILE", file}}), 2);
  std::remove(file.c_str());
}

TEST(ElfFile, DamagedFilesAreReadWithinTheirBounds) {
  EXPECT_TRUE(contains(ElfFile("/bin/sh").interpreter(), "/ld"));
  const std::string sound = read_file("/bin/sh");
  const std::string file = testing::TempDir() + "elf-" + std::to_string(getpid());
  std::mt19937 draw(1);
  for (int round = 0; round < 200; ++round) {
    std::string bytes = round % 2 == 0 ? sound : sound.substr(0, 1 + draw() % sound.size());
    for (int change = 0; change < 8; ++change) bytes[(16 + draw() % 200) % bytes.size()] = static_cast<char>(draw());
    std::ofstream(file) << bytes;
    const ElfFile damaged(file);
    EXPECT_TRUE(contains(bytes, damaged.interpreter()));
    EXPECT_TRUE(contains(bytes, damaged.section(".rodata")));
  }
  std::remove(file.c_str());
}

TEST(Capture, GivesStatusAndOutputAndKeepsItsTimeLimit) {
  const auto echoed = capture({"sh", "-c", "cat; echo b >&2; exit 3"}, 60s, current_environment(), "a");
  EXPECT_EQ(echoed.status, 3);
  EXPECT_EQ(echoed.output, "ab\n");
  EXPECT_TRUE(capture({"sleep", "600"}, 10ms).timed_out);
  EXPECT_EQ(capture({"no-such-program"}, 60s).status, 127);
}

}  // namespace
}  // namespace gpurun::probe
