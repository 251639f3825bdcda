#include "probe/hardware/gpu_list.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.hpp"
#include "probe/hardware/slurm_gpus.hpp"

namespace gpurun::probe {
namespace {

using plan::Gpu;
using plan::Vendor;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Cards a to d, whose UUIDs are GPU-10aa, GPU-11bb, GPU-22cc and GPU-33dd.
Inventory four_gpus(Vendor vendor = Vendor::nvidia) {
  Inventory inventory{.from_driver = true};
  for (int index = 0; const char* uuid : {"GPU-10aa", "GPU-11bb", "GPU-22cc", "GPU-33dd"}) {
    inventory.gpus.push_back({.vendor = vendor,
                              .index = index,
                              .pci = std::string("0000:0") + uuid[6] + ":00.0",
                              .uuid = uuid,
                              .entry = std::to_string(index),
                              .ordinal = index});
    ++index;
  }
  return inventory;
}

/// Each GPU as `ENTRY@CARD`.
std::string summary(const std::vector<Gpu>& gpus) {
  std::string text;
  for (const Gpu& gpu : gpus)
    text += (text.empty() ? "" : " ") + gpu.entry + '@' + (gpu.pci.empty() ? '?' : gpu.pci[6]);
  return text;
}

class GpuList : public ::testing::Test {
 protected:
  std::string allocated(const Environment& environment) {
    warnings.clear();
    return summary(allocated_gpus(inventory, environment, warnings));
  }
  std::string from_list(const std::string& list) { return allocated({{"CUDA_VISIBLE_DEVICES", list}}); }

  Inventory inventory = four_gpus();
  std::vector<plan::Warning> warnings;
};

TEST_F(GpuList, EntriesAreHandedOutAsWritten) {
  for (const auto& [list, expected] : std::vector<std::pair<std::string, std::string>>{
           {"3,1", "3@d 1@b"},
           {" 3, 1,\r", "3@d 1@b"},
           {"GPU-22cc,GPU-10", "GPU-22cc@c GPU-10@a"},
           {"GPU-22CC", "GPU-22CC@c"},
           {"MIG-GPU-22cc/1/0,MIG-GPU-22cc/2/0", "MIG-GPU-22cc/1/0@c MIG-GPU-22cc/2/0@c"},
           {"", ""},
           {"-1", ""},
           {"NoDevFiles", ""}}) {
    EXPECT_EQ(from_list(list), expected);
    EXPECT_TRUE(warnings.empty()) << list;
  }
}

TEST_F(GpuList, AListThatTheDriverWouldCutOrRejectGetsAWarning) {
  for (const auto& [list, expected, reason] :
       std::vector<std::array<std::string, 3>>{{"0,7,1", "0@a", "'7' names no GPU"},
                                               {"7,0", "", "leaves no GPU"},
                                               {"0,-1,1", "0@a", "neither an index"},
                                               {"0-3", "", "is a range"},
                                               {"all", "", "neither an index"},
                                               {"0,99999999999", "0@a", "cuts the list short"},
                                               {"GPU-1", "", "more than one GPU"},
                                               {"GPU-22,GPU-ff", "GPU-22@c", "'GPU-ff' names no GPU"},
                                               {"0,0,1", "0@a 1@b", "rejects"},
                                               {"GPU-22,GPU-22cc", "GPU-22@c", "rejects"}}) {
    EXPECT_EQ(from_list(list), expected);
    ASSERT_EQ(warnings.size(), 1) << list;
    EXPECT_THAT(warnings[0].text, HasSubstr(reason));
  }
}

TEST_F(GpuList, WithoutADriverToAskUnknownNamesStay) {
  inventory.from_driver = false;
  EXPECT_EQ(from_list("GPU-ff,GPU-22,MIG-ee"), "GPU-ff@? GPU-22@c MIG-ee@?");
  inventory.gpus.clear();
  EXPECT_EQ(from_list("5,2"), "5@? 2@?");
  EXPECT_TRUE(warnings.empty());
}

TEST_F(GpuList, SlurmsOwnListCountsWhereItLeavesTheVendorsUnset) {
  EXPECT_EQ(allocated({{"SLURM_STEP_GPUS", "2"}, {"SLURM_JOB_GPUS", "1,2"}}), "2@c");
  EXPECT_EQ(allocated({{"SLURM_JOB_GPUS", "1,2"}, {"CUDA_VISIBLE_DEVICES", "1"}}), "1@b");
  inventory.gpus.resize(2);
  EXPECT_EQ(allocated({{"SLURM_JOB_GPUS", "6,7"}}), "0@a 1@b") << "a cgroup has renumbered them";
}

TEST_F(GpuList, PartOfANodeNeverBecomesAllOfIt) {
  Environment step{{"SLURM_GPUS_ON_NODE", "2"},
                   {"SLURM_STEP_NUM_TASKS", "4"},
                   {"SLURM_JOB_NUM_NODES", "2"},
                   {"SLURM_JOB_GPUS", "0,1"}};
  EXPECT_THAT([&] { allocated(step); }, ThrowsMessage<Error>(HasSubstr("does not say which")));
  step["SLURM_GPUS_ON_NODE"] = "4";
  EXPECT_EQ(allocated(step), "0@a 1@b 2@c 3@d");
}

TEST(SlurmGpus, ReadsTheIndexesOfGpusOnly) {
  EXPECT_EQ(gpu_indexes_in("Nodes=n1 CPU_IDs=1-2 Mem=0 GRES=gpu:3(IDX:0,2-3)"), "0,2,3");
  EXPECT_EQ(gpu_indexes_in("Nodes=n1 GRES=nic:1(IDX:5),gpu:a100:1(IDX:1),tmp:9,gpu:v100:1(IDX:3)"), "1,3");
  EXPECT_EQ(gpu_indexes_in("Nodes=n1 GRES="), "");
}

TEST_F(GpuList, FastestFirstMattersOnlyAmongUnlikeGpus) {
  Environment environment{{"CUDA_DEVICE_ORDER", "FASTEST_FIRST"}};
  inventory.gpus.resize(2);
  EXPECT_EQ(allocated(environment), "0@a 1@b");
  inventory.gpus[1].model = "faster";
  EXPECT_EQ(allocated(environment), "GPU-10aa@a GPU-11bb@b");
  environment["CUDA_VISIBLE_DEVICES"] = "0";
  EXPECT_EQ(allocated(environment), "0@?");
  EXPECT_EQ(warnings.size(), 1);
}

TEST_F(GpuList, HipsListPicksWithinRocrs) {
  inventory = four_gpus(Vendor::amd);
  EXPECT_EQ(allocated({{"HIP_VISIBLE_DEVICES", "3,1"}, {"CUDA_VISIBLE_DEVICES", ""}}), "3@d 1@b");
  EXPECT_EQ(allocated({{"ROCR_VISIBLE_DEVICES", "2,3"}, {"HIP_VISIBLE_DEVICES", "1"}}), "3@d");
  EXPECT_EQ(allocated({{"ROCR_VISIBLE_DEVICES", "2,3"}, {"HIP_VISIBLE_DEVICES", "2,3"}}), "2@c 3@d");
}

TEST_F(GpuList, IntelTilesAreNextToTheirCard) {
  inventory = four_gpus(Vendor::intel);
  EXPECT_EQ(allocated({{"ZE_AFFINITY_MASK", "1.0,1.1,3"}}), "1.0@b 1.1@b 3@d");
}

TEST(SelectGpus, TakesIndexesUuidsAndPciIds) {
  std::vector<Gpu> gpus = four_gpus().gpus;
  for (const char* list : {"1,2", "2, 1", "1-2", "GPU-11,GPU-22cc", "0000:0B:00.0,0c:00.0", "00000000:0b:00.0,2,2"}) {
    EXPECT_EQ(summary(select_gpus(gpus, list)), "1@b 2@c") << list;
  }
  gpus[3].pci = gpus[2].pci;
  EXPECT_EQ(summary(select_gpus(gpus, "0c:00.0")), "2@c 3@c");
}

TEST(SelectGpus, RefusesWhatTheJobDoesNotHave) {
  const std::vector<Gpu> gpus = four_gpus().gpus;
  for (const char* list : {"", "4", "0-9", "-1", "x", "GPU-1", "GPU-ff", "0000:ff:00.0", "0-65535"}) {
    EXPECT_THAT([&] { select_gpus(gpus, list); }, ThrowsMessage<Error>(HasSubstr("--gpus names"))) << list;
  }
}

}  // namespace
}  // namespace gpurun::probe
