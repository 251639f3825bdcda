#include "probe/hardware/gpus.hpp"

#include <fmt/format.h>

#include <array>

#include "base/environment.hpp"
#include "probe/hardware/kernel_gpus.hpp"

namespace gpurun::probe {
namespace {

using plan::Gpu;
using plan::Vendor;

constexpr std::array vendors{Vendor::nvidia, Vendor::amd, Vendor::intel};

/// The number in a name such as `rsmi3`. The tiles of a card (`ze0.1`) have none.
std::optional<int> runtime_index(const OsDevice& device, Vendor vendor) {
  const std::string_view prefix = std::array{"nvml", "rsmi", "ze"}.at(static_cast<std::size_t>(vendor));
  return device.name.starts_with(prefix) ? parse_number<int>(device.name.substr(prefix.size())) : std::nullopt;
}

bool is_gpu(const Device& device, Vendor vendor) {
  constexpr std::array<unsigned, 4> classes{0x0300, 0x0302, 0x0380, 0x1200};
  constexpr std::array<unsigned, 3> vendor_ids{0x10de, 0x1002, 0x8086};
  // The ES1000 and the Rage XL drive servers' consoles.
  constexpr std::array<unsigned, 2> amd_consoles{0x515e, 0x4752};
  if (device.vendor_id != vendor_ids.at(static_cast<std::size_t>(vendor))) return false;
  if (std::ranges::count(classes, device.class_id) == 0) return false;
  if (vendor == Vendor::amd) return std::ranges::count(amd_consoles, device.device_id) == 0;
  // Bus 0 has the graphics and neural units that are part of an Intel processor.
  return vendor != Vendor::intel || device.bus != 0;
}

Gpu gpu_at(const Device& device, Vendor vendor) {
  return {.vendor = vendor, .pci = device.pci, .model = device.model, .near = device.near, .path = device.path};
}

/// One GPU for each name that the vendor's runtime has given.
std::vector<Gpu> named_gpus(const Device& device, Vendor vendor) {
  std::vector<Gpu> gpus;
  for (const OsDevice& name : device.names) {
    if (const auto index = runtime_index(name, vendor)) {
      Gpu& gpu = gpus.emplace_back(gpu_at(device, vendor));
      gpu.index = index;
      gpu.uuid = name.uuid;
      if (!name.model.empty()) gpu.model = name.model;
    }
  }
  return gpus;
}

void number_in_order(std::vector<Gpu>& gpus) {
  for (int index = 0; Gpu & gpu : gpus) gpu.index = index++;
}

std::vector<Gpu> tree_gpus(const std::vector<Device>& devices, Vendor vendor) {
  std::vector<Gpu> cards;
  std::vector<Gpu> named;
  for (const Device& device : devices) {
    const std::vector<Gpu> names = named_gpus(device, vendor);
    named.insert(named.end(), names.begin(), names.end());
    if (is_gpu(device, vendor)) cards.push_back(names.empty() ? gpu_at(device, vendor) : names[0]);
  }
  if (named.empty() || (vendor == Vendor::nvidia && !cards.empty())) {
    number_in_order(cards);
    return cards;
  }
  std::ranges::stable_sort(named, {}, &Gpu::index);
  return named;
}

std::vector<Gpu> nvidia_gpus(const NvmlAnswer& nvml) {
  // With MIG on any card, CUDA's indexes no longer follow the cards.
  const bool by_uuid = std::ranges::any_of(nvml.devices, &NvmlDevice::mig_enabled);
  std::vector<Gpu> gpus;
  for (int index = 0; const NvmlDevice& device : nvml.devices) {
    Gpu gpu{.index = index++, .pci = device.pci, .uuid = device.uuid, .model = device.model};
    for (const std::string& name : device.mig_enabled ? device.mig_uuids : std::vector{device.uuid}) {
      if (by_uuid) gpu.entry = name;
      gpus.push_back(gpu);
    }
  }
  return gpus;
}

std::vector<Gpu> of_largest_vendor(std::array<std::vector<Gpu>, vendors.size()> by_vendor) {
  std::vector<Gpu> gpus = std::move(*std::ranges::max_element(by_vendor, {}, &std::vector<Gpu>::size));
  for (Gpu& gpu : gpus) {
    gpu.ordinal = gpu.index.value_or(0);
    if (gpu.entry.empty()) gpu.entry = std::to_string(gpu.ordinal);
  }
  return gpus;
}

}  // namespace

Inventory gpus_in_tree(const std::vector<Device>& devices) {
  return {.gpus = of_largest_vendor(
              {tree_gpus(devices, vendors[0]), tree_gpus(devices, vendors[1]), tree_gpus(devices, vendors[2])})};
}

Inventory usable_gpus(const std::vector<Device>& devices, const NvmlAnswer& nvml, const std::filesystem::path& root) {
  std::vector<Gpu> intel;
  for (const Device& device : devices) {
    if (is_gpu(device, Vendor::intel)) {
      intel.insert(intel.end(), level_zero_devices(device.pci, root), gpu_at(device, Vendor::intel));
    }
  }
  number_in_order(intel);

  Inventory inventory{.gpus = of_largest_vendor({nvidia_gpus(nvml), amd_gpus(root), std::move(intel)})};
  inventory.from_driver = nvml.problem.empty() || !inventory.gpus.empty();
  for (Gpu& gpu : inventory.gpus) {
    // A virtual machine may show a GPU to its driver alone.
    const auto device = std::ranges::find(devices, gpu.pci, &Device::pci);
    if (gpu.pci.empty() || device == devices.end()) continue;
    gpu.near = device->near;
    gpu.path = device->path;
  }

  if (std::ranges::any_of(nvml.devices, &NvmlDevice::mig_enabled)) {
    inventory.problem = "MIG is on, but has no instance that this process may use";
  } else if (const auto cards = tree_gpus(devices, Vendor::nvidia).size(); cards > 0 && !nvml.problem.empty()) {
    inventory.problem = fmt::format("the bus has {} of NVIDIA's, but {}", cards, nvml.problem);
  }
  return inventory;
}

}  // namespace gpurun::probe
