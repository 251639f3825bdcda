#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/slow_reasons.hpp"
#include "config/settings.hpp"

/// The one place that says in which order paths are tried within a node. Staging comes last, and always can.
namespace gpurun::core {

enum class Protocol { staged, eager, zero_copy, bounce, pipelined };

/// MPIs send this much without waiting for the receiver, which many programs rely on. No setting moves it.
inline constexpr int64_t sent_eagerly = int64_t{32} << 10;

struct Key {
  /// A message's, or all that a rank sends in a collective.
  int64_t bytes;
  bool is_blocking;
  /// The rank shares its GPU without MPS.
  bool takes_turns;
  /// Those of all the sends that are started together, as in a halo exchange.
  int64_t burst_bytes = 0;
  /// The send of an MPI_Sendrecv, which does not block but has no others beside it. Or that of a collective in which
  /// the rank receives from others too.
  bool is_in_exchange = false;
  /// In a collective, about what each reader gets.
  int64_t received_bytes = 0;
};

/// A protocol that a key fits may still decline, and then the next rule has its turn.
struct Rule {
  enum class Turns { either, only, never };

  Protocol protocol;
  int64_t above = 0;
  int64_t up_to = INT64_MAX;
  Turns turns = Turns::either;
  bool is_nonblocking_only = false;
  bool is_exchange_only = false;
  /// `up_to` holds for a whole burst too.
  bool limits_bursts = false;
  /// `up_to` is for what each reader gets, and not for what is sent.
  bool limits_received = false;
  /// Also from an allocation beyond `buffers.ipc_cache`, which the peer has to open anew for each call.
  bool takes_any_allocation = false;
  /// For the report. Without one, it is why the rules before it declined.
  std::optional<SlowReason> reason = {};

  [[nodiscard]] bool fits(const Key& key) const {
    const int64_t limited =
        limits_received ? key.received_bytes : std::max(key.bytes, limits_bursts ? key.burst_bytes : 0);
    return key.bytes > above && limited <= up_to && !(is_nonblocking_only && key.is_blocking) &&
           (!is_exchange_only || key.is_in_exchange) &&
           (turns == Turns::either || key.takes_turns == (turns == Turns::only));
  }
};

std::vector<Rule> message_rules(const Settings::Buffers& settings);
/// For each piece that a rank sends in a collective, or in a pipelined message.
std::vector<Rule> collective_rules(const Settings::Buffers& settings);

/// Whether a collective's kernel is slower than staging, if it has to wait for its turn on the GPU.
inline bool is_not_worth_a_turn(int64_t block_bytes, const Settings::Buffers& settings) {
  return block_bytes < static_cast<int64_t>(settings.shared_gpu_collective_limit);
}

/// A bounce buffer takes a turn to fill and another to read, so host memory is quicker up to twice the limit for one.
inline int64_t beats_two_turns(const Settings::Buffers& settings) {
  return 2 * static_cast<int64_t>(std::min<uint64_t>(settings.shared_gpu_limit, INT64_MAX / 2));
}

/// Whether the CPU reduces blocks in host memory before a kernel would have had its turn.
inline bool is_reduced_within_a_turn(int64_t block_bytes, int64_t blocks, const Settings::Buffers& settings) {
  return is_not_worth_a_turn(block_bytes, settings) ||
         static_cast<uint64_t>(block_bytes * blocks) <= settings.shared_gpu_limit;
}

/// A line for each rule that the settings leave on.
std::vector<std::string> describe(const std::vector<Rule>& rules, const Settings::Buffers& settings);

}  // namespace gpurun::core
