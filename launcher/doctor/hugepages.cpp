#include <fmt/format.h>
#include <sys/mman.h>

#include <bit>
#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"
#include "config/spelling.hpp"
#include "doctor/check.hpp"

namespace gpurun::doctor {
namespace {

/// One variable's wish for hugepages.
struct Demand {
  std::string name;
  /// 0 for the kernel's default size.
  std::uint64_t page_size = 0;
  bool transparent = false;
  /// The program fails without them, where others carry on with small pages.
  bool insists = false;
};

std::uint64_t page_size_in(std::string_view text) {
  try {
    return std::get<std::int64_t>(config::Type{config::Type::Kind::bytes, {}, 4096, 0x1p40}.parse(text));
  } catch (const Error&) {
    return 0;
  }
}

std::vector<Demand> demands_in(const Environment& environment) {
  const auto word = [&](const char* name) { return config::lower_case(variable(environment, name).value_or("")); };
  std::vector<Demand> demands;
  // libhugetlbfs, which Cray's hugepages modules set up.
  const std::uint64_t chosen_size = page_size_in(word("HUGETLB_DEFAULT_PAGE_SIZE"));
  for (const char* name : {"HUGETLB_MORECORE", "HUGETLB_ELFMAP", "HUGETLB_SHM", "HUGETLB_DEFAULT_PAGE_SIZE"}) {
    const std::string value = word(name);
    const std::uint64_t own_size = page_size_in(value);
    if (!value.empty() && !value.starts_with('n'))
      demands.push_back({name, own_size != 0 ? own_size : chosen_size, value == "thp"});
  }
  for (const char* name : {"UCX_SYSV_HUGETLB_MODE", "UCX_POSIX_HUGETLB_MODE", "UCX_MM_HUGETLB_MODE"}) {
    const std::string value = word(name);
    if (value == "y" || value == "yes" || value == "1") demands.push_back({.name = name, .insists = true});
  }
  constexpr std::string_view tunable = "glibc.malloc.hugetlb=";
  for (const std::string& entry : split(word("GLIBC_TUNABLES"), ":")) {
    const std::string value = entry.starts_with(tunable) ? entry.substr(tunable.size()) : "0";
    if (value != "0") demands.push_back({"GLIBC_TUNABLES", page_size_in(value), value == "1"});
  }
  return demands;
}

/// A mapping reserves its page at once, so it fails just where a program's would.
int error_mapping_a_page(std::uint64_t size) {
  if (size != 0 && !std::has_single_bit(size)) return EINVAL;
  const int size_flag =
      size == 0 ? 0 : static_cast<int>(static_cast<unsigned>(std::countr_zero(size)) << MAP_HUGE_SHIFT);
  // The check's process ends next, which frees the page.
  const void* page =
      mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | size_flag, -1, 0);
  return page == MAP_FAILED ? errno : 0;
}

}  // namespace

Finding check_hugepages(const Subject& subject) {
  const std::vector<Demand> demands = demands_in(subject.environment);
  if (demands.empty()) return {.details = {"no variable asks for hugepages"}};

  Finding finding;
  std::map<std::uint64_t, int> errors;
  for (const Demand& demand : demands) {
    const std::string asks =
        fmt::format("{}={} asks for", demand.name, shell_quote(subject.environment.at(demand.name)));
    const std::string unset = fmt::format("unset {}  # or else:\n", demand.name);
    if (demand.transparent) {
      constexpr const char* mode_file = "/sys/kernel/mm/transparent_hugepage/enabled";
      const std::string mode = read_file(mode_file);
      if (mode.empty() || contains(mode, "[never]")) {
        finding.flag(Status::warn, asks + " transparent hugepages, which are off",
                     fmt::format("{}echo madvise | sudo tee {}", unset, mode_file));
      } else {
        finding.note(asks + " transparent hugepages, which are on");
      }
      continue;
    }
    const std::uint64_t size = demand.page_size;
    if (!errors.contains(size)) errors[size] = error_mapping_a_page(size);
    const std::string pages = size == 0 ? " hugepages" : " hugepages of " + rough_size(size);
    const Status gravity = demand.insists ? Status::fail : Status::warn;
    if (errors[size] == 0) {
      finding.note(asks + pages + ", and the node gave one");
    } else if (errors[size] == EINVAL) {
      finding.flag(gravity, asks + pages + ", which this node does not have",
                   unset + "ls /sys/kernel/mm/hugepages  # the sizes to choose from");
    } else {
      const std::string reserve =
          size == 0 ? "sudo sysctl vm.nr_hugepages=512"
                    : fmt::format("echo {} | sudo tee /sys/kernel/mm/hugepages/hugepages-{}kB/nr_hugepages",
                                  std::max<std::uint64_t>(1, (1 << 30) / size), size >> 10);
      finding.flag(gravity,
                   fmt::format("{}{}, but the node cannot give one ({})", asks, pages, std::strerror(errors[size])),
                   unset + reserve);
    }
  }
  return finding;
}

}  // namespace gpurun::doctor
