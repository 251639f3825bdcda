#include "plan/machine.hpp"

#include <array>

namespace gpurun::plan {

std::string_view vendor_name(Vendor vendor) {
  return std::array{"nvidia", "amd", "intel"}.at(static_cast<std::size_t>(vendor));
}

const char* list_variable(Vendor vendor) {
  return std::array{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"}.at(
      static_cast<std::size_t>(vendor));
}

std::vector<int> Machine::usable_cores() const {
  std::vector<int> positions;
  for (int core = 0; core < std::ssize(cores); ++core) {
    if (!cores[core].usable.empty()) positions.push_back(core);
  }
  return positions;
}

IdList Machine::usable_cpus() const {
  std::vector<int> cpus;
  for (const Core& core : cores) cpus.insert(cpus.end(), core.usable.begin(), core.usable.end());
  return sorted_ids(std::move(cpus));
}

}  // namespace gpurun::plan
