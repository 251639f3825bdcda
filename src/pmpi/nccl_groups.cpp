#include "pmpi/nccl_groups.hpp"

#include <unistd.h>

#include <algorithm>
#include <future>
#include <map>
#include <thread>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/host_name.hpp"
#include "base/log.hpp"
#include "base/signals_blocked.hpp"
#include "core/traffic.hpp"
#include "pmpi/vote.hpp"

namespace gpurun::pmpi {
namespace {

using coll::Nccl;

// Each takes GPU memory, and none is ever destroyed.
constexpr int most_nccl_groups = 16;
constexpr auto nccl_start_limit = std::chrono::minutes(5);

std::mutex nccl_mutex;
/// Null for ranks on which it has failed.
auto& nccl_groups = *new std::map<uint64_t, Nccl*>;

/// All ranks go through its steps together, and stop after the first that has failed on any.
class NcclStart {
 public:
  NcclStart(MPI_Comm comm, const coll::Call& call, core::Context& context)
      : comm_(comm), rank_(call.rank), size_(call.size), context_(context) {}

  Nccl* run() {
    Nccl::UniqueId id{};
    const bool shares_gpu = shares_its_gpu();
    attempt([&] {
      if (shares_gpu) throw std::runtime_error("two ranks share a GPU");
      if (std::ranges::count_if(nccl_groups, [](const auto& each) { return each.second; }) == most_nccl_groups)
        throw std::runtime_error("it already serves " + std::to_string(most_nccl_groups) + " groups of ranks");
      Nccl::load();
      if (rank_ == 0) id = Nccl::make_unique_id();
    });
    if (!all_are_ready(true)) return nullptr;
    check(real.Bcast(&id, sizeof id, MPI_BYTE, 0, comm_));
    return join(id);
  }

 private:
  /// As NCCL sees it, which takes ranks with different NCCL_HOSTIDs to be on different hosts.
  [[nodiscard]] bool shares_its_gpu() const {
    const std::string gpu(context_.uuid().begin(), context_.uuid().end());
    const uint64_t own = std::hash<std::string>{}(variable("NCCL_HOSTID").value_or(host_name()) + gpu);
    std::vector<uint64_t> all(size_);
    check(real.Allgather(&own, 1, MPI_UINT64_T, all.data(), 1, MPI_UINT64_T, comm_));
    return std::ranges::count(all, own) > 1;
  }

  // In a thread that can be left behind, since NCCL waits for ever for a rank that has failed.
  Nccl* join(const Nccl::UniqueId& id) {
    std::packaged_task start(
        [id, rank = rank_, size = size_, context = &context_] { return new Nccl(id, rank, size, *context); });
    std::future<Nccl*> started = start.get_future();
    attempt([&] {
      const SignalsBlocked blocked;
      std::thread(std::move(start)).detach();
    });
    Nccl* nccl = nullptr;
    const auto deadline = std::chrono::steady_clock::now() + nccl_start_limit;
    while (!has_failed_ && !all_are_ready(nccl != nullptr)) {
      attempt([&] {
        if (nccl != nullptr) return;
        if (started.wait_for(std::chrono::milliseconds(5)) == std::future_status::ready) nccl = started.get();
        if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("it has taken over five minutes");
      });
    }
    return has_failed_ ? nullptr : nccl;
  }

  void attempt(FunctionRef<void()> step) {
    try {
      if (reason_.empty()) step();
    } catch (const std::exception& failure) {
      reason_ = failure.what();
    }
  }

  bool all_are_ready(bool is_ready) {
    const auto [any_is_busy, failed_rank] = vote(comm_, !is_ready, reason_.empty() ? -1 : rank_);
    has_failed_ = failed_rank >= 0;
    if (failed_rank == rank_) {
      log::warning_once("nccl", "NCCL did not start (" + reason_ +
                                    "), so gpurun carries those ranks' collectives itself. It needs a GPU for each "
                                    "rank, and its library: give --nccl=PATH, or leave --nccl out.");
    }
    return any_is_busy == 0 && !has_failed_;
  }

  MPI_Comm comm_;
  int rank_;
  int size_;
  core::Context& context_;
  std::string reason_;
  bool has_failed_ = false;
};

/// Ends the process, and with it the job, unless the result is destroyed in time. After a failure, NCCL may block other
/// ranks while they connect, or any rank in its abort.
[[nodiscard]] std::promise<void> start_nccl_watchdog(const std::string& failure) {
  std::promise<void> recovery;
  const Error stuck(failure + ", and NCCL has not let go of all ranks within 30 seconds",
                    "Set NCCL_DEBUG=WARN to see why, or leave --nccl out.");
  const SignalsBlocked blocked;
  std::thread([recovered = recovery.get_future(), stuck] {
    if (recovered.wait_for(std::chrono::seconds(30)) == std::future_status::ready) return;
    log::error(stuck);
    _exit(static_cast<int>(stuck.status()));
  }).detach();
  return recovery;
}

/// Throws on all ranks or on none, once it has aborted. NCCL does not tell a rank of another's failure, so they vote
/// until the call has ended on all.
void run_in_nccl(Nccl& nccl, const coll::Call& call, MPI_Comm comm, coll::Idle idle) {
  constexpr auto time_between_votes = std::chrono::milliseconds(100);
  constexpr const char* elsewhere = "NCCL has failed on another rank";
  for (bool has_started = false, has_ended = false;;) {
    try {
      if (!std::exchange(has_started, true)) nccl.start(call);
      const auto deadline = std::chrono::steady_clock::now() + time_between_votes;
      while (!nccl.has_ended() && std::chrono::steady_clock::now() < deadline) idle();
      has_ended = nccl.has_ended();
    } catch (const std::exception& failure) {
      const auto watchdog = start_nccl_watchdog(failure.what());
      vote(comm, true, true);
      nccl.abort();
      throw;
    }
    const auto [any_failed, any_is_busy] = vote(comm, false, !has_ended);
    if (any_failed != 0) break;
    if (any_is_busy == 0) return;
  }
  const auto watchdog = start_nccl_watchdog(elsewhere);
  nccl.abort();
  throw std::runtime_error(elsewhere);
}

}  // namespace

NcclOffer::NcclOffer(uint64_t group, const coll::Call& call)
    : group_(group), call_(call), context_(Nccl::context_for(call)), turn_(nccl_mutex, std::defer_lock) {
  if (context_ == nullptr || !turn_.try_lock()) return;
  const auto known = nccl_groups.find(group);
  if (known != nccl_groups.end() && (known->second == nullptr || &known->second->context() != context_)) turn_.unlock();
}

bool NcclOffer::carry(MPI_Comm comm, coll::Idle idle) {
  if (!nccl_groups.contains(group_)) nccl_groups.emplace(group_, NcclStart(comm, call_, *context_).run());
  // It stays null if the call fails.
  Nccl* nccl = std::exchange(nccl_groups[group_], nullptr);
  if (nccl == nullptr) return false;
  run_in_nccl(*nccl, call_, comm, idle);
  nccl_groups[group_] = nccl;
  const bool is_bcast_root = call_.kind == coll::Kind::bcast && call_.rank == call_.root;
  for (const core::Region& region : is_bcast_root ? call_.receives : call_.sends)
    core::traffic::add(core::traffic::Path::far_nccl, region.bytes());
  return true;
}

}  // namespace gpurun::pmpi
