#include <fmt/format.h>

#include <array>
#include <climits>
#include <map>

#include "plan/drawing.hpp"
#include "plan/labels.hpp"
#include "plan/views.hpp"

namespace gpurun::plan {
namespace {

using drawing::Box;
using drawing::flow;
using drawing::frame;
using drawing::text;

constexpr int page_width = 940;
constexpr int core_size = 22;
constexpr int core_gap = 2;
constexpr int gap = 7;
constexpr int small_font = 10;
constexpr int normal_font = 12;
constexpr const char* idle_fill = "white";
constexpr const char* forbidden_fill = "#b4bac1";

std::string colour_of(int rank) {
  static constexpr std::array colours{"#7db8f0", "#ffb562", "#86d28f", "#f5908f", "#c3a3ee", "#f0dd62",
                                      "#6fd6d0", "#f3a6d8", "#c2d96b", "#d6b08c", "#a3aff5", "#ffd0b0"};
  return colours.at(rank % colours.size());
}

std::vector<std::string> fills_for(const IdList& ranks) {
  constexpr std::size_t most_stripes = 16;
  std::vector<std::string> fills;
  for (std::size_t i = 0; i < std::min(ranks.size(), most_stripes); ++i) fills.push_back(colour_of(ranks[i]));
  return fills.empty() ? std::vector<std::string>{idle_fill} : fills;
}

/// A list that is cut after a comma if it is longer than about `width`.
std::string start_of(const std::string& list, std::size_t width) {
  const std::size_t comma = list.rfind(',', width - 4);
  return list.size() <= width || comma == std::string::npos ? list : list.substr(0, comma) + ",...";
}

Box column(const std::vector<Box>& boxes, int spacing = gap) { return flow(boxes, 0, spacing); }

class Picture {
 public:
  Picture(const Machine& machine, const Plan& plan) : machine_(machine), core_ranks_(machine.cores.size()) {
    std::vector<IdList> gpu_ranks(machine.gpus.size());
    std::map<std::string, IdList> nic_ranks;
    for (int local_rank = 0; const Placement& rank : plan.ranks) {
      for (const int core : rank.cores) core_ranks_[core].push_back(local_rank);
      for (const int gpu : rank.gpus) gpu_ranks[gpu].push_back(local_rank);
      nic_ranks[rank.nic].push_back(local_rank++);
    }
    for (std::size_t i = 0; i < machine.gpus.size(); ++i) {
      const Gpu& gpu = machine.gpus[i];
      add_device("GPU " + gpu_label(gpu), gpu.pci, gpu_ranks[i], gpu.near.value_or(CoreRange{-1, 0}));
    }
    for (const Nic& nic : machine.nics)
      add_device("NIC " + abridge(nic.name, 14), nic.pci, nic_ranks[nic.name], nic.near);
  }

  Box draw() {
    std::vector<Box> packages;
    for (const CoreRange range : runs({0, static_cast<int>(machine_.cores.size())}, &Core::package)) {
      packages.push_back(draw_package(range));
    }
    return column({flow(packages, page_width, gap), take_devices({-1, INT_MAX}, page_width)});
  }

 private:
  struct Device {
    Box box;
    CoreRange near;
  };

  void add_device(const std::string& name, const std::string& pci, const IdList& ranks, CoreRange near) {
    const Box label = column({text(name, normal_font, "bold"), text(pci.empty() ? "place unknown" : pci, small_font),
                              text(ranks.empty() ? "unused" : start_of(name_ranks(ranks), 16), small_font)},
                             0);
    devices_.push_back({drawing::tile(label, std::max(98, label.width + 8), label.height + 8, fills_for(ranks)), near});
  }

  /// A device is drawn in the smallest box that holds all the cores next to it.
  Box take_devices(CoreRange range, int width) {
    std::vector<Box> boxes;
    std::erase_if(devices_, [&](const Device& device) {
      const bool inside = range.first <= device.near.first && device.near.end <= range.end;
      if (inside) boxes.push_back(device.box);
      return inside;
    });
    return flow(boxes, width, 4);
  }

  /// Cuts `range` wherever `property` changes.
  template <class Property>
  [[nodiscard]] std::vector<CoreRange> runs(CoreRange range, Property Core::*property) const {
    std::vector<CoreRange> found;
    for (int core = range.first; core < range.end; ++core) {
      if (core == range.first || machine_.cores[core].*property != machine_.cores[core - 1].*property) {
        found.push_back({core, core});
      }
      ++found.back().end;
    }
    return found;
  }

  [[nodiscard]] Box draw_core(int position) const {
    const Core& core = machine_.cores[position];
    const IdList& ranks = core_ranks_[position];
    const std::string label = ranks.size() == 1 ? std::to_string(ranks[0]) : ranks.empty() ? "" : "*";
    return drawing::tile(label.empty() ? Box{} : text(label, label.size() > 3 ? 8 : small_font), core_size, core_size,
                         core.usable.empty() ? std::vector<std::string>{forbidden_fill} : fills_for(ranks),
                         "CPUs " + format_ids(core.cpus) + (ranks.empty() ? "" : ", " + name_ranks(ranks)));
  }

  Box draw_numa_node(CoreRange range, int width) {
    // Rows of eight, or of a multiple of it, keep the usual caches whole.
    constexpr int eight_cores = 8 * (core_size + core_gap);
    const int row_width = std::max(1, width / eight_cores) * eight_cores;
    std::vector<Box> caches;
    std::vector<int> cpus;
    for (const CoreRange cache : runs(range, &Core::cache)) {
      std::vector<Box> cores;
      for (int core = cache.first; core < cache.end; ++core) {
        cores.push_back(draw_core(core));
        cpus.insert(cpus.end(), machine_.cores[core].cpus.begin(), machine_.cores[core].cpus.end());
      }
      caches.push_back(flow(cores, row_width, core_gap));
    }
    const std::optional<int> numa = machine_.cores[range.first].numa;
    const Box title = flow({text(numa ? fmt::format("NUMA {}", *numa) : "No memory", small_font, "bold"),
                            text(start_of("CPUs " + format_ids(sorted_ids(std::move(cpus))), width / 9), small_font)},
                           width, gap);
    Box content = column({title, flow(caches, width, gap), take_devices(range, width)});
    content.width = std::max(content.width, width);
    return frame(content, gap, "#f7f9fb");
  }

  Box draw_package(CoreRange range) {
    const std::vector<CoreRange> nodes = runs(range, &Core::numa);
    // Small packages stand two in a row, and large ones have up to four NUMA nodes in a row.
    const int across = nodes.size() == 1 && range.end - range.first > 64 ? 1 : nodes.size() <= 2 ? 2 : 4;
    const int width = (page_width - gap) / across - 3 * gap - (nodes.size() == 1 ? 2 * gap : 0);
    std::vector<Box> boxes;
    boxes.reserve(nodes.size());
    for (const CoreRange node : nodes) boxes.push_back(draw_numa_node(node, width));
    const Box row = flow(boxes, page_width, gap);
    const Box title = text(fmt::format("Package {}", machine_.cores[range.first].package), normal_font, "bold");
    return frame(column({title, row, take_devices(range, row.width)}), gap, "#e6eaef");
  }

  const Machine& machine_;
  std::vector<IdList> core_ranks_;
  /// Those that are still to be drawn.
  std::vector<Device> devices_;
};

Box legend(const Machine& machine, const Plan& plan) {
  const auto key = [](const std::string& fill, std::string_view meaning) {
    return flow({drawing::tile({}, 13, 13, {fill}), text(meaning, small_font)}, page_width, 4);
  };
  std::vector<Box> keys{key(colour_of(0), "a core, with its local rank"), key(idle_fill, "unused")};
  if (machine.usable_cores().size() < machine.cores.size()) keys.push_back(key(forbidden_fill, "not the job's"));
  if (std::ranges::any_of(plan.ranks, &Placement::shares_cores)) keys.push_back(text("* shared by ranks", small_font));
  IdList far;
  for (int local_rank = 0; local_rank < std::ssize(plan.ranks); ++local_rank) {
    if (!plan.ranks[local_rank].far.empty()) far.push_back(local_rank);
  }
  if (!far.empty()) keys.push_back(text("far from the GPU: " + start_of(name_ranks(far), 80), small_font, "bold"));
  return flow(keys, page_width, 2 * gap);
}

}  // namespace

std::string as_svg(const Machine& machine, const Plan& plan) {
  const std::string title = headline(machine, plan);
  return drawing::document(column({text(title, 15, "bold"), Picture(machine, plan).draw(), legend(machine, plan)}),
                           title);
}

}  // namespace gpurun::plan
