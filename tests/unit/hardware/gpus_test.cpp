#include "probe/hardware/gpus.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

namespace gpurun::probe {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

Device card(const std::string& pci, unsigned vendor_id, int first_core) {
  return {.pci = pci, .bus = 1, .class_id = 0x0380, .vendor_id = vendor_id, .near = {first_core, first_core + 1}};
}

/// A live machine whose /sys and /dev are a folder that the test fills.
class UsableGpus : public ::testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root); }

  void write(const fs::path& file, const std::string& text = "") const {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  }

  /// Each GPU as `ENTRY PCI FIRST_NEAR_CORE`.
  [[nodiscard]] Words found() const {
    Words words;
    for (const plan::Gpu& gpu : usable_gpus(devices, nvml, root).gpus) {
      words.push_back(gpu.entry + ' ' + gpu.pci + ' ' + (gpu.near ? std::to_string(gpu.near->first) : "?"));
    }
    return words;
  }

  fs::path root = fs::temp_directory_path() / ("gpurun-sysfs-" + std::to_string(getpid()));
  std::vector<Device> devices;
  NvmlAnswer nvml{.problem = "no driver"};
};

TEST_F(UsableGpus, TheDriverDecidesWhichExistAndTheTreeWhereTheyAre) {
  devices = {card("0000:01:00.0", 0x10de, 0), card("0000:02:00.0", 0x10de, 4)};
  nvml = {.devices = {{.pci = "0000:02:00.0"}, {.pci = "0000:09:00.0"}}};
  EXPECT_EQ(found(), (Words{"0 0000:02:00.0 4", "1 0000:09:00.0 ?"}));
}

TEST_F(UsableGpus, CardsWithoutADriverAreExplained) {
  devices = {card("0000:01:00.0", 0x10de, 0)};
  EXPECT_EQ(found(), Words{});
  EXPECT_THAT(usable_gpus(devices, nvml, root).problem, ::testing::HasSubstr("no driver"));
}

TEST_F(UsableGpus, AmdPartitionsAreNumberedWithoutTheHiddenOnes) {
  devices = {card("0000:c1:00.0", 0x1002, 0), card("0001:02:00.0", 0x1002, 4)};
  const auto node = [&](int number, int simds, int domain, int location, int minor) {
    write("sys/class/kfd/kfd/topology/nodes/" + std::to_string(number) + "/properties",
          "simd_count " + std::to_string(simds) + "\nlocation_id " + std::to_string(location) + "\ndomain " +
              std::to_string(domain) + "\ndrm_render_minor " + std::to_string(minor) + "\nunique_id 2748\n");
  };
  node(0, 0, 0, 0, 0);
  node(2, 64, 0, 0xc100, 128);
  node(3, 64, 1, 0x0200, 129);
  node(4, 64, 1, 0x0201, 130);
  node(10, 64, 0, 0xc101, 131);
  for (const char* minor : {"0", "129", "130", "131"}) write(std::string("dev/dri/renderD") + minor);
  EXPECT_EQ(found(), (Words{"0 0001:02:00.0 4", "1 0001:02:00.0 4", "2 0000:c1:00.0 0"}));
  EXPECT_EQ(usable_gpus(devices, nvml, root).gpus[0].uuid, "GPU-0000000000000abc");
}

TEST_F(UsableGpus, IntelCardsCountOnceForEachTile) {
  for (const char* pci : {"0000:01:00.0", "0000:02:00.0", "0000:03:00.0"}) devices.push_back(card(pci, 0x8086, 0));
  for (const char* file :
       {"0000:01:00.0/drm/renderD128/dev", "0000:02:00.0/drm/renderD129/dev", "0000:02:00.0/drm/card1/gt/gt0/id",
        "0000:02:00.0/drm/card1/gt/gt1/id", "0000:03:00.0/drm/renderD130/dev"}) {
    write(fs::path("sys/bus/pci/devices") / file);
  }
  write("dev/dri/renderD129");
  write("dev/dri/renderD130");
  EXPECT_EQ(found(), (Words{"0 0000:02:00.0 0", "1 0000:02:00.0 0", "2 0000:03:00.0 0"}));
}

}  // namespace
}  // namespace gpurun::probe
