#include "plan/labels.hpp"

#include <fmt/format.h>

#include <array>

#include "base/wording.hpp"

namespace gpurun::plan {

std::string headline(const Machine& machine, const Plan& plan) {
  std::string gpus = "no GPU";
  if (!machine.gpus.empty()) {
    const auto vendor = static_cast<std::size_t>(machine.gpus[0].vendor);
    gpus = count_of(machine.gpus.size(), std::array{"NVIDIA GPU", "AMD GPU", "Intel GPU"}.at(vendor));
  }
  return fmt::format("{} on {} and {}", count_of(plan.ranks.size(), "rank"),
                     count_of(machine.usable_cores().size(), "core"), gpus);
}

std::string name_ranks(const IdList& ranks) { return (ranks.size() == 1 ? "rank " : "ranks ") + format_ids(ranks); }

std::string abridge(std::string_view text, std::size_t width) {
  constexpr std::size_t tail = 4;
  std::string shown = text.size() <= width
                          ? std::string(text)
                          : fmt::format("{}..{}", text.substr(0, width - tail - 2), text.substr(text.size() - tail));
  std::ranges::replace_if(
      shown, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return shown;
}

std::string gpu_label(const Gpu& gpu) { return abridge(gpu.entry, 14); }

}  // namespace gpurun::plan
