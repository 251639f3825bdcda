#include "probe/hardware/gpu_list.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "probe/hardware/slurm_gpus.hpp"

namespace gpurun::probe {
namespace {

using plan::Gpu;
using plan::Vendor;

constexpr std::size_t most_entries = 1024;
constexpr std::string_view separators = ", \t\r\n";

bool has_prefix(const std::string& name, std::string_view prefix) {
  return name.size() >= prefix.size() && strncasecmp(name.c_str(), prefix.data(), prefix.size()) == 0;
}

bool is_uuid(std::string_view entry) {
  return entry.size() > 4 && (entry.starts_with("GPU-") || entry.starts_with("MIG-"));
}

/// `2`, or for Level Zero a tile of that card, `2.1`.
std::optional<int> index_in(std::string_view entry, Vendor vendor) {
  const std::size_t dot = vendor == Vendor::intel ? entry.find('.') : std::string_view::npos;
  if (dot != std::string_view::npos && !parse_number<unsigned>(entry.substr(dot + 1))) return std::nullopt;
  const auto index = parse_number<int>(entry.substr(0, dot));
  return index >= 0 ? index : std::nullopt;
}

/// Whether a UUID, the start of one, or a MIG name stands for `gpu` or for its card.
bool has_uuid(const Gpu& gpu, std::string_view name) {
  if (name.starts_with("MIG-GPU-")) return has_prefix(gpu.uuid, name.substr(4, name.find('/') - 4));
  return has_prefix(gpu.uuid, name) || has_prefix(gpu.entry, name);
}

/// What one entry of a list means, or why the driver would stop at it.
struct Reading {
  Gpu gpu;
  std::string fault;
};

Reading read_entry(const Inventory& inventory, Vendor vendor, const std::string& entry) {
  const auto index = index_in(entry, vendor);
  if (!index && !is_uuid(entry)) {
    return {.fault = plan::parse_ids(entry) ? "is a range, and each index must be written out"
                                            : "is neither an index nor a UUID"};
  }
  const Gpu* found = nullptr;
  bool ambiguous = false;
  for (const Gpu& gpu : inventory.gpus) {
    if (index ? gpu.index != index : !has_uuid(gpu, entry)) continue;
    ambiguous |=
        found != nullptr && (found->index != gpu.index || (entry.starts_with("MIG-") && !contains(entry, "/")));
    if (found == nullptr) found = &gpu;
  }
  if (found != nullptr && !ambiguous) return {.gpu = *found};
  if (inventory.from_driver && ambiguous) return {.fault = "fits more than one GPU"};
  if (inventory.from_driver || (index && !inventory.gpus.empty())) return {.fault = "names no GPU of this machine"};
  return {.gpu = {.vendor = vendor, .index = index}};
}

/// Several names that lead to one card are different GPUs if they name its tiles or MIG instances.
std::string identity(const Gpu& gpu, const std::string& entry) {
  return gpu.entry.empty() || entry.find_first_of("./") != std::string::npos ? entry : gpu.entry;
}

std::vector<Gpu> read_list(const Inventory& inventory, Vendor vendor, const char* name, const std::string& list,
                           std::vector<plan::Warning>& warnings) {
  const std::vector<std::string> entries = split(list, separators);
  if (entries.size() > most_entries) {
    throw Error(fmt::format("{} has over {} entries", name, most_entries), "List each of the job's GPUs once.");
  }
  const auto warn = [&](const std::string& text) {
    warnings.push_back({"gpu-list", fmt::format("{}={}: {}", name, shell_quote(list), text)});
  };

  std::vector<Gpu> gpus;
  std::set<std::string> seen;
  for (const std::string& entry : entries) {
    if (entries.size() == 1 && (entry == "-1" || entry == "NoDevFiles")) break;
    Reading reading = read_entry(inventory, vendor, entry);
    if (!reading.fault.empty()) {
      warn(fmt::format("'{}' {}. The driver cuts the list short there, which leaves {}; correct the list", entry,
                       reading.fault, gpus.empty() ? "no GPU" : fmt::format("{} of its entries", gpus.size())));
      break;
    }
    if (!seen.insert(identity(reading.gpu, entry)).second) {
      warn(fmt::format("'{}' repeats a GPU, and the driver rejects such a list. It counts once here", entry));
      continue;
    }
    reading.gpu.entry = entry;
    reading.gpu.ordinal = static_cast<int>(gpus.size());
    gpus.push_back(std::move(reading.gpu));
  }
  return gpus;
}

/// Without GPUs to go by, the vendor is the first whose list is set.
Vendor vendor_of(const Inventory& inventory, const Environment& environment) {
  if (!inventory.gpus.empty()) return inventory.gpus[0].vendor;
  for (const Vendor vendor : {Vendor::nvidia, Vendor::amd, Vendor::intel}) {
    if (environment.contains(plan::list_variable(vendor))) return vendor;
  }
  return Vendor::nvidia;
}

std::vector<Gpu> gpus_without_list(const Inventory& inventory, Vendor vendor, const Environment& environment,
                                   std::vector<plan::Warning>& warnings) {
  const bool known = inventory.from_driver || !inventory.gpus.empty();
  const auto list = slurm_gpu_list(environment, known ? std::optional(inventory.gpus.size()) : std::nullopt);
  if (!list) return inventory.gpus;
  std::vector<Gpu> gpus = read_list(inventory, vendor, "Slurm's GPUs", *list, warnings);
  for (Gpu& gpu : gpus) gpu.ordinal = gpu.index.value_or(0);
  return gpus;
}

/// A user's own CUDA_DEVICE_ORDER stays, and among unlike GPUs an index then no longer tells which one is meant.
void allow_for_fastest_first(const Inventory& inventory, bool inherited, std::vector<Gpu>& gpus,
                             std::vector<plan::Warning>& warnings) {
  if (std::ranges::all_of(inventory.gpus, [&](const Gpu& gpu) { return gpu.model == inventory.gpus[0].model; })) return;
  bool lost = false;
  for (Gpu& gpu : gpus) {
    if (is_uuid(gpu.entry)) continue;
    if (!inherited && !gpu.uuid.empty()) {
      gpu.entry = gpu.uuid;
    } else {
      gpu = {.entry = gpu.entry, .ordinal = gpu.ordinal};
      lost = true;
    }
  }
  if (lost) {
    warnings.push_back({"gpu-order",
                        "CUDA_DEVICE_ORDER is not PCI_BUS_ID and the GPUs differ, so an index does not "
                        "tell where a GPU is; unset it to get cores next to each GPU"});
  }
}

bool is_named(const Gpu& gpu, const std::string& name) {
  if (gpu.entry == name) return true;
  if (is_uuid(name)) return !name.starts_with("MIG-GPU-") && has_uuid(gpu, name);
  if (contains(name, ":")) return !gpu.pci.empty() && gpu.pci == canonical_pci_id(name);
  return gpu.index && gpu.index == parse_number<int>(name);
}

std::string choices(const std::vector<Gpu>& gpus) {
  if (gpus.empty()) return "No GPU can be used here: leave out --gpus, or run 'gpurun doctor' to see why.";
  std::string text = "Name some of these:";
  for (const Gpu& gpu : gpus) text += fmt::format(" {}{}", gpu.entry, gpu.pci.empty() ? "" : " (" + gpu.pci + ")");
  return text;
}

}  // namespace

std::vector<Gpu> allocated_gpus(const Inventory& inventory, const Environment& environment,
                                std::vector<plan::Warning>& warnings) {
  const Vendor vendor = vendor_of(inventory, environment);
  const char* name = plan::list_variable(vendor);
  const auto list = variable(environment, name);
  std::vector<Gpu> gpus = list ? read_list(inventory, vendor, name, *list, warnings)
                               : gpus_without_list(inventory, vendor, environment, warnings);

  if (vendor == Vendor::nvidia && variable(environment, "CUDA_DEVICE_ORDER").value_or("PCI_BUS_ID") != "PCI_BUS_ID") {
    allow_for_fastest_first(inventory, list.has_value(), gpus, warnings);
  }
  // Schedulers often write the same list into both variables, and then it says nothing new.
  const auto hip_list = variable(environment, plan::hip_list_variable);
  if (vendor == Vendor::amd && hip_list && hip_list != list) {
    Inventory visible{.gpus = gpus, .from_driver = inventory.from_driver};
    for (Gpu& gpu : visible.gpus) gpu.index = gpu.ordinal;
    std::vector<Gpu> picked = read_list(visible, vendor, plan::hip_list_variable, *hip_list, warnings);
    for (Gpu& gpu : picked) {
      const auto original = std::ranges::find(gpus, gpu.index, &Gpu::ordinal);
      if (original == gpus.end()) continue;
      gpu.index = original->index;
      gpu.entry = original->entry;
    }
    return picked;
  }
  return gpus;
}

std::vector<Gpu> select_gpus(const std::vector<Gpu>& gpus, std::string_view list) {
  std::vector<std::string> names;
  for (const std::string& name : split(list, separators)) {
    const auto range = plan::parse_ids(name);
    if (!range) names.push_back(name);
    for (const int index : range.value_or(plan::IdList{})) names.push_back(std::to_string(index));
    if (names.size() > most_entries) break;
  }
  if (names.empty()) throw Error("--gpus names no GPU", choices(gpus));

  std::vector<bool> chosen(gpus.size());
  for (const std::string& name : names) {
    std::set<std::string> cards;
    for (std::size_t gpu = 0; gpu < gpus.size(); ++gpu) {
      if (!is_named(gpus[gpu], name)) continue;
      chosen[gpu] = true;
      cards.insert(gpus[gpu].pci);
    }
    if (cards.size() != 1) {
      throw Error(fmt::format("--gpus names '{}', which {}", name,
                              cards.empty() ? "is not a GPU that the job may use" : "fits more than one GPU"),
                  choices(gpus));
    }
  }
  std::vector<Gpu> selected;
  for (std::size_t gpu = 0; gpu < gpus.size(); ++gpu) {
    if (chosen[gpu]) selected.push_back(gpus[gpu]);
  }
  return selected;
}

}  // namespace gpurun::probe
