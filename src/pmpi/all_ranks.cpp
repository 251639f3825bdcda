#include "pmpi/all_ranks.hpp"

#include "base/environment.hpp"
#include "base/log.hpp"
#include "base/variables.hpp"
#include "device/options.hpp"
#include "pmpi/runtime.hpp"
#include "pmpi/vote.hpp"

namespace gpurun::pmpi {

bool has_node_paths() { return device::options().shared_memory || device::options().ipc; }

SlowReason why_far() { return has_node_paths() ? SlowReason::remote_peer : SlowReason::no_ipc; }

void learn_of_other_ranks(bool is_rank, int size) {
  const Settings::Buffers& options = device::options();
  session.all_ranks = options.all_ranks == Settings::Switch::on || (options.all_ranks == Settings::Switch::automatic &&
                                                                    is_rank && variable(variables::all_preloaded));
  const bool is_on_one_node = number_variable<int>(variables::local_size) == size;
  session.spans_nodes = size > 1 && (!is_on_one_node || (session.all_ranks && !has_node_paths()));
  const bool wants_nccl = size > 1 && options.nccl != "false";
  session.uses_nccl = wants_nccl && session.all_ranks;
  session.agrees = session.all_ranks && (session.spans_nodes || wants_nccl);
  session.network_piece = static_cast<int64_t>(options.network_piece);
  if (wants_nccl && !session.all_ranks) {
    log::warning_once(
        "nccl", "NCCL is not used, because some ranks may run without gpurun. Set buffers.all_ranks if none does.");
  }
}

void settle_with_all_ranks() {
  const Nested nested;
  const auto [any_is_direct, any_lacks_bypass, any_lacks_nccl, any_has_threads, piece] =
      vote(MPI_COMM_WORLD, !session.serves_doubted, session.bypass == nullptr, !session.uses_nccl, session.threads,
           session.network_piece);
  session.all_ranks = session.agrees = any_is_direct == 0;
  session.any_has_threads = any_has_threads != 0;
  session.uses_nccl = any_lacks_nccl == 0;
  session.network_piece = piece;
  // A CUDA-aware MPI would hand a match message to the program.
  if (session.spans_nodes && any_lacks_bypass == 0) runtime.channel.open();
  session.agrees_in_waits = !session.any_has_threads || runtime.channel.is_open();
  if (session.agrees_in_waits && session.threads) session.only_thread = std::this_thread::get_id();
}

}  // namespace gpurun::pmpi
