#include "pmpi/session.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/environment.hpp"
#include "base/launch_mark.hpp"
#include "base/log.hpp"
#include "base/report.hpp"
#include "base/variables.hpp"
#include "core/gpu_use.hpp"
#include "core/traffic.hpp"
#include "device/kernels.hpp"
#include "device/options.hpp"
#include "pmpi/all_ranks.hpp"
#include "pmpi/awareness.hpp"
#include "pmpi/datatype.hpp"
#include "pmpi/late_vote.hpp"
#include "pmpi/runtime.hpp"

namespace gpurun::pmpi {

Session session;
constinit thread_local int nesting_in_thread = 0;

namespace {

using Mode = Settings::BufferMode;

const pid_t opened_by = getpid();
std::optional<Awareness> awareness;
std::atomic<bool> init_entered;
/// For threads that allocate while another is in MPI_Init.
std::atomic<shm::Node*> joined_node;

// For a program that ends without MPI_Finalize.
[[gnu::destructor]] void report_at_exit() {
  if (getpid() == opened_by) core::traffic::report();
}

[[noreturn]] void stop(const Error& failure, bool initialised) {
  // The others give the rank that speaks time to do so before the launcher ends the job.
  log::first_on_node("stop") ? log::error(failure) : static_cast<void>(sleep(1));
  if (initialised) real.Abort(MPI_COMM_WORLD, static_cast<int>(failure.status()));
  _exit(static_cast<int>(failure.status()));
}

Error no_cuda_support() {
  return {std::string("--buffers=direct needs a CUDA-aware MPI, and ") + mpi_path() + " has no CUDA support",
          "Leave it at --buffers=auto, and gpurun moves device buffers itself."};
}

bool is_still_in_job() {
  const auto mark = variable(variables::launch_mark);
  return !mark || *mark == launch_mark(current_environment());
}

void check_world_size(int size) {
  const int started = number_variable<int>(variables::world_size).value_or(1);
  if (started == 1) return;
  // Once the ranks have formed their job, a job of one rank is a tool that one of them runs.
  if (const auto folder = variable(variables::job_dir)) {
    const std::string formed = *folder + "/world-formed";
    if (size == started) close(open(formed.c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
    if (access(formed.c_str(), F_OK) == 0) return;
  }
  if (size != 1) return;
  stop({"the launcher started " + std::to_string(started) + " ranks, but each one is a job of one rank: " + mpi_path() +
            " does not belong with this launcher",
        "Name that MPI's own launcher with --launcher, or under Slurm give srun the --mpi that it needs."},
       true);
}

// Why `auto` does not leave device buffers to the MPI; nothing if it does.
std::optional<std::string> doubt_about(const Awareness& mpi) {
  if (mpi.built == false) return "was built without CUDA support";
  if (!mpi.on) return "does not say whether it has CUDA support";
  if (!*mpi.on) return mpi.built ? "has its CUDA support turned off" : "says that it has no CUDA support";
  if (ucx_lacks_cuda()) return "has CUDA support, but its UCX does not handle CUDA memory";
  return std::nullopt;
}

void choose_mode() {
  awareness = ask_about_cuda(find_in_mpi);
  const Mode mode = device::options().mode;
  const auto doubt = doubt_about(*awareness);
  const std::string mpi = std::string(mpi_path()) + " " + doubt.value_or("has CUDA support built and turned on");
  if (mode == Mode::direct && awareness->on == false && !awareness->built) stop(no_cuda_support(), true);
  if (mode == Mode::direct && doubt && awareness->on) {
    log::warning_once("direct",
                      "device buffers go straight to the MPI, but " + mpi + ". If it crashes, use --buffers=auto.");
  }
  session.serves_trusted = mode == Mode::staged || (mode == Mode::automatic && doubt);
  const std::string choice = session.serves_trusted ? "staged" : "direct";
  log::explain_once("buffers",
                    "device buffers: " + choice + (mode == Mode::automatic ? ", because " : ", as asked; ") + mpi);
  report::record("buffers", choice);
}

// The same for the ranks of one MPI_COMM_WORLD on this node, even where a rank starts a launcher of its own.
std::string world_key() {
  std::string key = variable(variables::job_id).value_or("") + variable("PMIX_NAMESPACE").value_or("");
  ucred daemon{};
  socklen_t bytes = sizeof daemon;
  const int socket = number_variable<int>("PMI_FD").value_or(-1);
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &daemon, &bytes) == 0) key += "/" + std::to_string(daemon.pid);
  return variable(variables::job_id) ? key : key + "/" + std::to_string(getppid());
}

bool has_world;
int open_sessions;
/// gpurun's own, whose group outlasts any of the program's sessions.
MPI_Info own_session;
std::mutex sessions_mutex;

/// For the first of MPI_Init and MPI_Session_init.
void start_serving(MPI_Group world, bool is_rank, bool is_spawned) {
  if (awareness) return;
  choose_mode();
  quick_facts.learn();
  const bool wanted = has_node_paths();
  if (session.serves_trusted && !wanted) {
    log::explain_once("bypass",
                      "device buffers travel inside MPI messages: buffers.shared_memory and buffers.ipc are off");
  }
  if (is_spawned) return;
  int rank = 0;
  int size = 0;
  real.Group_rank(world, &rank);
  real.Group_size(world, &size);
  learn_of_other_ranks(is_rank, size);
  if (!session.serves_doubted || (!wanted && !session.agrees)) return;
  // A job of one rank may be a tool that a rank of another runs. Without its paths, each rank is a node of its own.
  const std::string key = world_key() + (size == 1 || !wanted ? "/" + std::to_string(getpid()) : "");
  session.node = shm::Node::join(key, rank, session.serves_trusted);
  if (session.node == nullptr) return;
  session.small_collective =
      std::min(session.node->staged_limit(), static_cast<int64_t>(device::options().network_piece) - 1);
  session.engine = new pipeline::Engine;
  if (session.serves_trusted) session.bypass = new Bypass(*session.node, *session.engine);
  joined_node = session.node;
  if (sees_allocations()) prepare_gpu();
}

/// Call it before the MPI's own.
void prepare_mpi() {
  init_entered = true;
  report::note_served();
  if (device::options().mode != Mode::direct) return;
  if (built_with_cuda(find_in_mpi) == false) stop(no_cuda_support(), false);
  turn_on_cuda(find_in_mpi);
}

void close_peers_memory() {
  if (session.node == nullptr) return;
  session.node->ipc_cache.close_all();
  session.node->peers.close_all();
}

void finish_own_work() {
  end_open_votes();
  Exclusive exclusive;
  runtime.abandoned.finish(exclusive);
  runtime.free_own_request();
  // While its owners are sure to be there.
  close_peers_memory();
}

/// For the call that ends the process's use of the MPI.
int end_last(Proceed proceed) {
  core::check_gpu_use();
  finish_own_work();
  // Libraries still communicate in here, from the callbacks of their attributes, which may open more.
  const int code = proceed();
  close_peers_memory();
  session.finalised = true;
  core::traffic::report();
  return code;
}

}  // namespace

SlowReason why_without_bypass() {
  if (!session.serves_trusted) return SlowReason::no_gpu_path;
  return device::options().ipc ? SlowReason::remote_peer : SlowReason::no_ipc;
}

void open_session() { session.serves_trusted = session.serves_doubted = device::options().mode != Mode::direct; }

int initialise(Proceed proceed) {
  if (nesting() != 0) return proceed();
  prepare_mpi();
  // An MPI that starts alone sets the same variables.
  const bool is_rank = is_still_in_job();
  if (const int code = as_nested(proceed); code != MPI_SUCCESS) return code;

  int level = 0;
  int size = 0;
  MPI_Comm parent = MPI_COMM_NULL;
  real.Query_thread(&level);
  real.Comm_size(MPI_COMM_WORLD, &size);
  real.Comm_get_parent(&parent);
  if (is_rank && parent == MPI_COMM_NULL) check_world_size(size);
  const std::scoped_lock lock(sessions_mutex);
  session.threads = level == MPI_THREAD_MULTIPLE || open_sessions > 0;
  session.may_call_from_thread = level == MPI_THREAD_MULTIPLE;
  session.finalised = false;
  has_world = true;
  if (open_sessions == 0) runtime.communicators.use_world_group();
  start_serving(runtime.communicators.world_group(), is_rank, parent != MPI_COMM_NULL);
  if (!session.threads) device::use_bookmark(bookmark_path());
  if (session.node != nullptr || session.all_ranks) runtime.communicators.add_world();
  if (session.agrees) settle_with_all_ranks();
  return MPI_SUCCESS;
}

int finalise(Proceed proceed) {
  has_world = false;
  return open_sessions > 0 ? proceed() : end_last(proceed);
}

int begin_session(Proceed proceed) {
  if (nesting() != 0) return proceed();
  prepare_mpi();
  const bool is_rank = is_still_in_job();
  check(as_nested(proceed));
  const std::scoped_lock lock(sessions_mutex);
  if (open_sessions++ > 0) return MPI_SUCCESS;
  session.threads = true;
  session.finalised = false;
  const Nested nested;
  MPI_Group world{};
  check(real.Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &own_session));
  check(real.Group_from_session_pset(own_session, "mpi://WORLD", &world));
  runtime.communicators.use_world_group(world);
  start_serving(world, is_rank, false);
  return MPI_SUCCESS;
}

int end_session(Proceed proceed) {
  std::unique_lock lock(sessions_mutex);
  const bool is_last = nesting() == 0 && open_sessions > 0 && --open_sessions == 0;
  const auto end_own = [&] {
    const Exclusive exclusive;
    MPI_Group world = runtime.communicators.world_group();
    if (has_world) runtime.communicators.use_world_group();
    real.Group_free(&world);
    real.Session_finalize(&own_session);
  };
  if (is_last && has_world) end_own();
  lock.unlock();
  if (!is_last || has_world) return proceed();
  return end_last([&] {
    // Another session may follow, in which no handle means what it did.
    Datatype::forget_all();
    end_own();
    return proceed();
  });
}

int saw_init() { return static_cast<int>(init_entered); }

int reclaim_gpu_memory() { return static_cast<int>(joined_node != nullptr && joined_node.load()->reclaimer.reclaim()); }

void prepare_gpu() try {
  if (joined_node == nullptr) return;
  joined_node.load()->ipc_cache.allow_a_pool();
  if (const device::Context* context = device::Context::current()) device::Kernels::in(*context);
} catch (const std::exception&) {  // It shows again when a call needs them.
}

int query_session(int* cuda_built, int* cuda_on, int* staged) {
  if (!awareness) return -1;
  *cuda_built = static_cast<int>(awareness->built.value_or(false));
  *cuda_on = static_cast<int>(awareness->on.value_or(false));
  *staged = static_cast<int>(session.serves_trusted);
  return 0;
}

}  // namespace gpurun::pmpi
