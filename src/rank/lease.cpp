#include "rank/lease.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>
#include <utility>

#include "base/host_name.hpp"
#include "base/log.hpp"

namespace gpurun::rank {
namespace {

namespace fs = std::filesystem;

/// Only jobs that keep starting and ending at the same instant could use these up.
constexpr int most_attempts = 256;

/// TMPDIR may be shared between nodes.
fs::path lease_folder() {
  const std::string temporary = variable("TMPDIR").value_or("");
  return fs::path(temporary.empty() ? "/tmp" : temporary) / fmt::format("gpurun-leases-{}-{}", geteuid(), host_name());
}

/// The same for a GPU whatever a job calls it and whichever others a job sees. Only partitions share a PCI id.
std::string lease_name(const plan::Gpu& gpu) {
  const bool by_entry = gpu.pci.empty() || gpu.is_mig() || gpu.vendor == plan::Vendor::intel;
  const std::string part = by_entry                          ? gpu.entry
                           : gpu.vendor == plan::Vendor::amd ? std::to_string(gpu.index.value_or(0))
                                                             : "";
  return fmt::format("{:016x}", std::hash<std::string>{}(gpu.pci + ' ' + part));
}

enum class Folder { ours, gone, unusable };

Folder prepare(const fs::path& folder) {
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) return Folder::unusable;
  struct stat status {};
  if (lstat(folder.c_str(), &status) != 0) return Folder::gone;
  const bool is_private = S_ISDIR(status.st_mode) && status.st_uid == geteuid() && (status.st_mode & 077) == 0;
  return is_private ? Folder::ours : Folder::unusable;
}

/// A GPU's holders each lock one byte of its file. The kernel frees the byte when its holder ends in any way.
struct Holders {
  int count = 0;
  off_t free_byte = 0;
};

constexpr off_t most_holders = 4096;

struct flock byte_lock(off_t start, off_t length) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
}

bool is_locked(const Descriptor& file, off_t start, off_t length) {
  struct flock lock = byte_lock(start, length);
  return fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool try_lock(const Descriptor& file, off_t start, off_t length) {
  struct flock lock = byte_lock(start, length);
  return fcntl(file.get(), F_OFD_SETLK, &lock) == 0;
}

Holders holders_of(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
  Holders holders;
  for (off_t byte = 0; byte < most_holders && is_locked(file, byte, 0); ++byte) {
    if (!is_locked(file, byte, 1)) continue;
    ++holders.count;
    if (holders.free_byte == byte) ++holders.free_byte;
  }
  return holders;
}

bool is_linked(const Descriptor& file) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 && status.st_nlink > 0;
}

/// All GPUs with the fewest holders, if those are enough; else the `wanted` that have fewest.
std::vector<int> least_used(const std::vector<Holders>& holders, std::size_t wanted) {
  std::vector<int> order(holders.size());
  for (int gpu = 0; int& entry : order) entry = gpu++;
  std::ranges::stable_sort(order, {}, [&](int gpu) { return holders[gpu].count; });
  const std::size_t idlest = std::ranges::count(holders, holders[order[0]].count, &Holders::count);
  order.resize(std::max(wanted, idlest));
  return plan::sorted_ids(std::move(order));
}

std::set<int> planned_gpus(plan::Machine machine, const std::vector<int>& offered, int ranks,
                           const Settings& settings) {
  const std::vector<plan::Gpu> all = std::exchange(machine.gpus, {});
  for (const int gpu : offered) machine.gpus.push_back(all[gpu]);
  std::set<int> used;
  for (const plan::Placement& rank : plan::make_plan(machine, ranks, settings).ranks) {
    for (const int gpu : rank.gpus) used.insert(offered[gpu]);
  }
  return used;
}

}  // namespace

Lease::Lease(const Node& node, int ranks, const Settings& settings) : folder_(lease_folder()) {
  const std::vector<plan::Gpu>& gpus = node.machine.gpus;
  plan::make_plan(node.machine, ranks, settings);
  if (gpus.empty()) return;
  const std::size_t wanted = std::min(gpus.size(), static_cast<std::size_t>(ranks) * settings.place.gpus_per_rank);

  for (int attempt = 0; attempt < most_attempts; ++attempt) {
    const Folder folder = prepare(folder_);
    if (folder == Folder::unusable) break;
    if (folder == Folder::gone) continue;

    // What an earlier attempt won is kept, or jobs that start together could push each other back for ever.
    std::vector<Holders> holders(gpus.size());
    for (int gpu = 0; gpu < std::ssize(gpus); ++gpu) {
      holders[gpu] = claims_.contains(gpu) ? Holders{.count = -1} : holders_of(folder_ / lease_name(gpus[gpu]));
    }
    const std::vector<int> offered = least_used(holders, wanted);
    const bool won = std::ranges::all_of(planned_gpus(node.machine, offered, ranks, settings), [&](int gpu) {
      return claims_.contains(gpu) || claim(gpu, folder_ / lease_name(gpus[gpu]), holders[gpu].free_byte);
    });
    if (!won) continue;

    if (offered.size() < gpus.size()) {
      std::string list;
      for (const int gpu : offered) list += (list.empty() ? "" : ",") + gpus[gpu].entry;
      log::explain(fmt::format("other jobs of yours hold GPUs here, so this one chooses among {}", list));
      gpus_ = std::move(list);
    }
    return;
  }
  if (wanted < gpus.size()) {
    log::warning(
        fmt::format("cannot keep GPU leases in {}, so jobs side by side may share a GPU; set TMPDIR to a "
                    "folder of your own",
                    folder_.string()));
  }
}

bool Lease::claim(int gpu, const fs::path& path, off_t byte) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!try_lock(file, byte, 1) || !is_linked(file)) return false;
  claims_.emplace(gpu, Claim{std::move(file), path});
  return true;
}

Lease::~Lease() {
  for (const auto& [gpu, claim] : claims_) {
    // Letting go first means that of holders who end together, at least one finds itself alone.
    struct flock all = byte_lock(0, 0);
    all.l_type = F_UNLCK;
    fcntl(claim.file.get(), F_OFD_SETLK, &all);
    if (try_lock(claim.file, 0, 0) && is_linked(claim.file)) unlink(claim.path.c_str());
  }
  if (!claims_.empty()) rmdir(folder_.c_str());
}

}  // namespace gpurun::rank
