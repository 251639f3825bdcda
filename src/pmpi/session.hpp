#pragma once

#include <atomic>
#include <mutex>
#include <thread>
#include <utility>

#include "base/slow_reasons.hpp"
#include "p2p/inbox.hpp"
#include "p2p/outbox.hpp"
#include "pmpi/mpi.hpp"

namespace gpurun::pmpi {

/// Whether a CUDA-aware MPI gets a call right.
enum class Trust { trusted, doubted };

/// The way of messages around the MPI, to the other ranks of this node.
struct Bypass {
  Bypass(shm::Node& joined, pipeline::Engine& engine) : node(joined), outbox(joined, engine), inbox(joined) {}

  shm::Node& node;
  p2p::Outbox outbox;
  p2p::Inbox inbox;
  /// No MPI has a lower one.
  int highest_tag = 32767;
  /// The last large message from this node came inside an MPI message, so the next one probably will.
  bool large_came_plain = false;
  /// The same for a huge one from another node.
  bool huge_came_whole = false;
};

/// What was decided at MPI_Init, or at the first MPI_Session_init.
struct Session {
  bool serves_trusted = true;
  bool serves_doubted = true;
  bool threads = true;
  bool finalised = false;
  /// Every rank of MPI_COMM_WORLD has gpurun.
  bool all_ranks = false;
  /// Some ranks are beyond this node, or beyond its own paths because those are off.
  bool spans_nodes = false;
  bool uses_nccl = false;
  /// Ranks vote on large collectives.
  bool agrees = false;
  /// They can do so in MPI_Wait too.
  bool agrees_in_waits = false;
  bool any_has_threads = false;
  /// Where ranks agree in waits under MPI_THREAD_MULTIPLE: the first thread, until another has waited or polled.
  std::atomic<std::thread::id> only_thread;
  /// How many communicators have put such a vote off.
  std::atomic<int> owed_votes = 0;
  int64_t network_piece = 0;
  /// Up to this many bytes, every rank leaves a collective to the MPI.
  int64_t small_collective = 0;
  /// A thread of gpurun's may call the MPI.
  bool may_call_from_thread = false;
  /// Some nonblocking collectives have not been given a way yet.
  bool has_deferred = false;
  /// This rank has yet to say whether it waits for a nonblocking collective.
  std::atomic<bool> has_late_vote = false;
  int nesting = 0;
  /// Both null unless the rank has joined its node.
  shm::Node* node = nullptr;
  pipeline::Engine* engine = nullptr;
  /// Null also where messages are left to a CUDA-aware MPI.
  Bypass* bypass = nullptr;
  std::mutex mutex;
};

extern Session session;
extern constinit thread_local int nesting_in_thread;

/// Thread-local storage in a loaded library costs a call, which a program with one MPI thread is spared.
inline int& nesting() { return session.threads ? nesting_in_thread : session.nesting; }

inline bool owes_votes() { return session.owed_votes.load(std::memory_order_relaxed) != 0; }

inline bool serves(Trust trust) {
  return nesting() == 0 && (trust == Trust::trusted ? session.serves_trusted : session.serves_doubted);
}

/// While one lives, calls that the MPI makes to itself pass straight through.
class Nested {
 public:
  Nested() { ++nesting(); }
  ~Nested() { --nesting(); }
  Nested(const Nested&) = delete;
  Nested& operator=(const Nested&) = delete;
};

/// Guards the runtime and the bypass. Wait for no other rank in it, and not for the GPU.
class Exclusive {
 public:
  Exclusive() { acquire(); }
  ~Exclusive() { release(); }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;

  void acquire() {
    if (std::exchange(held_, true)) return;
    ++nesting();
    if (session.threads) session.mutex.lock();
  }
  void release() {
    if (!std::exchange(held_, false)) return;
    if (session.threads) session.mutex.unlock();
    --nesting();
  }

 private:
  bool held_ = false;
};

inline int as_nested(Proceed proceed) {
  const Nested nested;
  return proceed();
}

SlowReason why_without_bypass();

const char* mpi_path();
const char* bookmark_path();
bool ucx_lacks_cuda();
bool sees_allocations();

void open_session();
int initialise(Proceed proceed);
int finalise(Proceed proceed);
int begin_session(Proceed proceed);
int end_session(Proceed proceed);
int saw_init();
int reclaim_gpu_memory();
void prepare_gpu();
int query_session(int* cuda_built, int* cuda_on, int* staged);

}  // namespace gpurun::pmpi
