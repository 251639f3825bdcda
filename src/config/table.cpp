#include "config/table.hpp"

#include <algorithm>
#include <type_traits>

#include "config/spelling.hpp"

namespace gpurun {
namespace config {
namespace {

using Kind = Type::Kind;

template <auto section, auto member>
void store(Settings& settings, const Type& type, const Value& value) {
  auto& field = settings.*section.*member;
  using Field = std::remove_reference_t<decltype(field)>;
  if constexpr (std::is_same_v<Field, Settings::Switch>) {
    const auto* on = std::get_if<bool>(&value);
    field = on == nullptr ? Field::automatic : *on ? Field::on : Field::off;
  } else if constexpr (std::is_enum_v<Field>) {
    field = static_cast<Field>(std::ranges::find(type.choices, std::get<std::string>(value)) - type.choices.begin());
  } else if constexpr (std::is_same_v<Field, std::optional<int>>) {
    const auto* number = std::get_if<std::int64_t>(&value);
    field = number != nullptr ? Field(static_cast<int>(*number)) : std::nullopt;
  } else if constexpr (std::is_same_v<Field, Settings::Seconds>) {
    field = Field(std::get<double>(value));
  } else if constexpr (std::is_same_v<Field, std::string>) {
    field = canonical(value);
  } else if constexpr (std::is_integral_v<Field> && !std::is_same_v<Field, bool>) {
    field = static_cast<Field>(std::get<std::int64_t>(value));
  } else {
    field = std::get<Field>(value);
  }
}

template <auto member>
constexpr auto launch = &store<&Settings::launch, member>;
template <auto member>
constexpr auto place = &store<&Settings::place, member>;
template <auto member>
constexpr auto buffers = &store<&Settings::buffers, member>;
template <auto member>
constexpr auto retry = &store<&Settings::retry, member>;

Type one_of(Words choices) { return {Kind::word, std::move(choices)}; }
Type between(Kind kind, double minimum, double maximum) { return {kind, {}, minimum, maximum}; }

std::vector<Setting> rows() {
  const Type boolean{Kind::boolean};
  const Type launcher{Kind::program,
                      {"auto", "openmpi", "hydra", "mpich", "slurm", "flux", "mpirun", "mpiexec", "srun"}};
  const Type policy = one_of({"warn", "allow", "refuse"});
  const Type size = between(Kind::bytes, 0, 0x1p44);
  const Type time = between(Kind::seconds, 0, 86400);
  // clang-format off
  return {
    {"launch.launcher", "--launcher", "", launcher, "auto",
     "The launcher that starts the ranks",
     "With auto, it is the one that belongs to the MPI that the program loads, or the scheduler's. The names "
     "are openmpi, hydra (or mpich), slurm and flux.",
     launch<&Settings::Launch::launcher>},
    {"launch.args", "--launcher-arg", "", {Kind::words}, "",
     "Extra words for the launcher",
     "Give the flag once for each word. In a file it is an array of strings. In the variable, blanks separate words "
     "and quotes keep one together. A later list replaces an earlier one.",
     launch<&Settings::Launch::args>},
    {"launch.oversubscribe", "--oversubscribe", "allow", policy, "warn",
     "Allow more ranks than cores",
     "With warn, up to 4 ranks a core run with a warning, and more are refused.",
     launch<&Settings::Launch::oversubscribe>},
    {"launch.root", "--allow-run-as-root", "allow", policy, "warn",
     "Allow root to start a job",
     "Setting both OMPI_ALLOW_RUN_AS_ROOT and OMPI_ALLOW_RUN_AS_ROOT_CONFIRM to 1 counts as allow.",
     launch<&Settings::Launch::root>},
    {"launch.mps", "--mps", "true", {Kind::boolean_or_auto}, "false",
     "Run a private CUDA MPS daemon on each node",
     "Ranks that share a GPU then run side by side instead of in turns. A daemon that is already running is used and "
     "left alone. With auto, only on nodes where ranks share a GPU, and the job runs without it if it cannot start.",
     launch<&Settings::Launch::mps>},
    {"launch.preload", "--no-preload", "false", boolean, "true",
     "Load gpurun's library into the program",
     "Without it, ranks are bound and nothing more: no device buffer is moved and no endpoint open is retried.",
     launch<&Settings::Launch::preload>},
    {"launch.torch", "", "", boolean, "false",
     "Give each rank the variables that torchrun gives",
     "They are RANK, WORLD_SIZE, LOCAL_RANK, LOCAL_WORLD_SIZE, MASTER_ADDR and MASTER_PORT. The profile torch turns "
     "it on.",
     launch<&Settings::Launch::torch>},

    {"place.visible", "--visible", "", one_of({"mask", "shared", "off"}), "mask",
     "Which GPUs a rank sees",
     "With mask, only its own. With shared, all ranks see one list and local rank r has entry r modulo its length, "
     "for programs that select their GPU by local rank. With off, the list is left as it is.",
     place<&Settings::Place::visible>},
    {"place.bind", "--bind", "", one_of({"near", "all", "off"}), "near",
     "Which cores a rank is bound to",
     "With near, cores next to its GPU. With all, cores that are far from every GPU are handed out too.",
     place<&Settings::Place::bind>},
    {"place.memory", "--memory", "", one_of({"preferred", "bind", "off"}), "preferred",
     "Where a rank's memory lies",
     "With preferred, on the NUMA node of its cores while there is room. With bind, there and nowhere else.",
     place<&Settings::Place::memory>},
    {"place.nic", "--nic", "", one_of({"off", "near"}), "off",
     "Which network card a rank uses",
     "With near, UCX, libfabric and NCCL are told to use its nearest one, unless their own variables are set.",
     place<&Settings::Place::nic>},
    {"place.gpus_per_rank", "--gpus-per-rank", "", between(Kind::integer, 1, 1024), "1",
     "GPUs for each rank", "",
     place<&Settings::Place::gpus_per_rank>},
    {"place.cores_per_rank", "--cores-per-rank", "", between(Kind::integer_or_auto, 1, 65536), "auto",
     "Cores for each rank",
     "With auto, the ranks divide the cores among them.",
     place<&Settings::Place::cores_per_rank>},
    {"place.reserve_cpus", "--reserve-cpus", "", {Kind::cpu_list}, "",
     "CPUs that are left to the system",
     "They are numbered as the operating system numbers them.",
     place<&Settings::Place::reserve_cpus>},
    {"place.require_gpu", "--require-gpu", "true", boolean, "false",
     "Refuse to run without a GPU",
     "Otherwise a job with no GPU runs after one warning.",
     place<&Settings::Place::require_gpu>},
    {"place.sharing_advice", "", "", {Kind::text}, "",
     "What to tell the user where ranks outnumber the GPUs in a shared list",
     "A program that selects its GPU by local rank fails there, so its profile says how to make it run.",
     place<&Settings::Place::sharing_advice>},

    {"buffers.mode", "--buffers", "", one_of({"auto", "staged", "direct"}), "auto",
     "How GPU pointers get through MPI",
     "With staged, gpurun moves the data and the MPI sees host memory only. With direct, the MPI gets the pointer, "
     "and must be built for CUDA. With auto, it gets the pointer only where it is known to handle it.",
     buffers<&Settings::Buffers::mode>},
    {"buffers.advertise", "", "", boolean, "true",
     "Tell programs that their MPI takes GPU pointers, where gpurun moves them",
     "They hear it from MPIX_Query_cuda_support and MPIX_GPU_query_support, and from the variables under "
     "[gpu_aware_env].",
     buffers<&Settings::Buffers::advertise>},
    {"buffers.pool_limit", "--pool-limit", "", size, "256MiB",
     "Pinned memory that a rank may hold for staging",
     "What does not fit goes through pageable memory, and never waits.",
     buffers<&Settings::Buffers::pool_limit>},
    {"buffers.shared_memory", "", "", boolean, "true",
     "Move device buffers through shared memory within a node", "",
     buffers<&Settings::Buffers::shared_memory>},
    {"buffers.ipc", "", "", boolean, "true",
     "Copy large device buffers from GPU to GPU within a node", "This uses CUDA IPC.",
     buffers<&Settings::Buffers::ipc>},
    {"buffers.kernels", "", "", boolean, "true",
     "Use CUDA kernels for collectives, packing and small copies", "",
     buffers<&Settings::Buffers::kernels>},
    {"buffers.ipc_cache", "", "", size, "2GiB",
     "A rank's GPU memory that other ranks keep mapped",
     "Mapping is slow, but memory that its owner has freed stays in use for as long as it is mapped. From 2GiB "
     "up, one larger allocation may be mapped besides.",
     buffers<&Settings::Buffers::ipc_cache>},
    {"buffers.device_pool", "", "", size, "64MiB",
     "GPU memory a rank for bounce buffers",
     "It is taken when first needed, and never waited for. 0 is none.",
     buffers<&Settings::Buffers::device_pool>},
    {"buffers.wait_default_stream", "", "", boolean, "true",
     "Copies wait for the default stream",
     "Without that they wait for no stream, as in a CUDA-aware MPI, and overlap the program's kernels.",
     buffers<&Settings::Buffers::wait_default_stream>},
    {"buffers.staged_limit", "", "", size, "2KiB",
     "The largest blocking message, or block of a collective, that travels inside the MPI's own within a node, unless "
     "a kernel can do the collective at once", "",
     buffers<&Settings::Buffers::staged_limit>},
    {"buffers.eager_limit", "", "", size, "32KiB",
     "The largest message that goes through shared pinned memory by choice", "",
     buffers<&Settings::Buffers::eager_limit>},
    {"buffers.shared_gpu_limit", "", "", size, "2MiB",
     "The same where ranks take turns on one GPU", "",
     buffers<&Settings::Buffers::shared_gpu_limit>},
    {"buffers.shared_gpu_collective_limit", "", "", size, "128KiB",
     "The smallest block that a collective waits for a turn on the GPU for", "",
     buffers<&Settings::Buffers::shared_gpu_collective_limit>},
    {"buffers.own_share", "", "", boolean, "false",
     "Each rank does its share of a collective as if it had its own GPU",
     "This is for benchmarks. Otherwise one rank may work for all on its GPU.",
     buffers<&Settings::Buffers::own_share>},
    {"buffers.all_ranks", "", "", {Kind::boolean_or_auto}, "auto",
     "Every rank of the job has gpurun's library",
     "Ranks on different nodes may then agree on faster paths. If one lacks it after all, or has another value "
     "here, the job hangs. With auto, only where gpurun starts the job, and starts an MPI program or Python itself, with no wrapper between.",
     buffers<&Settings::Buffers::all_ranks>},
    {"buffers.network_piece", "", "", between(Kind::bytes, 0x1p12, 0x1p26), "1MiB",
     "The pieces in which device buffers cross between nodes",
     "A collective of one piece or more is hierarchical, and a message of two or more is pipelined. Where nodes "
     "differ, the largest counts.",
     buffers<&Settings::Buffers::network_piece>},
    {"buffers.nccl", "--nccl", "true", {Kind::boolean_or_path}, "false",
     "Let NCCL carry large collectives, where each rank has a GPU of its own",
     "The program's own NCCL comes first, and then this path or libnccl.so.2. It needs buffers.all_ranks.",
     buffers<&Settings::Buffers::nccl>},

    {"retry.count", "--retry-count", "", between(Kind::integer, -2147483648.0, 2147483647), "10",
     "Retries of a failed endpoint open",
     "They follow the first try. 0 is none, and a negative number is no limit.",
     retry<&Settings::Retry::count>},
    {"retry.delay", "--retry-delay", "", time, "100ms",
     "The wait before the first retry",
     "A bare number is seconds.",
     retry<&Settings::Retry::delay>},
    {"retry.max_delay", "--retry-max-delay", "", time, "10s",
     "The longest wait between two tries",
     "Unless it is set, it is never shorter than retry.delay.",
     retry<&Settings::Retry::max_delay>},
    {"retry.factor", "--retry-factor", "", between(Kind::number, 1, 1000), "2",
     "How many times longer each wait is than the last",
     "A factor of 1 with a jitter of 0 gives a fixed delay.",
     retry<&Settings::Retry::factor>},
    {"retry.jitter", "--retry-jitter", "", between(Kind::number, 0, 1), "0.25",
     "The share of each wait that is left to chance",
     "It differs by rank, so that ranks do not all try at the same moment.",
     retry<&Settings::Retry::jitter>},
    {"retry.log", "--retry-log", "", one_of({"stderr", "stdout", "off"}), "stderr",
     "Where retries are logged", "",
     retry<&Settings::Retry::log>},
  };
  // clang-format on
}

}  // namespace

std::string Setting::variable() const { return "GPURUN_" + upper_case(section()) + "_" + upper_case(name()); }

std::span<const Setting> table() {
  // Never destroyed: a program may call MPI from an exit handler.
  static const auto* const settings = new std::vector<Setting>(rows());
  return *settings;
}

const Setting* find_setting(std::string_view key) {
  const auto found = std::ranges::find(table(), key, &Setting::key);
  return found != table().end() ? &*found : nullptr;
}

}  // namespace config

Settings::Settings() {
  for (const config::Setting& setting : config::table()) {
    setting.store(*this, setting.type, setting.type.parse(setting.default_text));
  }
}

}  // namespace gpurun
