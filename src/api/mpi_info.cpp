#include "api/mpi_info.hpp"

#include "api/settings.hpp"
#include "api/status.hpp"
#include "api/ucx_library.hpp"
#include "base/error.hpp"
#include "pmpi/awareness.hpp"

namespace gpurun::api {
namespace {

void* find_symbol(const char* name) { return transport::real_symbol(name, nullptr); }

bool mpi_says(const char* question) {
  auto* ask = reinterpret_cast<int (*)(int*)>(find_symbol(question));
  int answer = 0;
  return ask != nullptr && ask(&answer) == 0 && answer != 0;
}

/// The MPI's own context is out of sight, so a second one answers for it.
bool loaded_ucx_lacks_cuda() {
  const Ucx ucx(nullptr);
  if (!ucx.loaded()) return false;
  const ucp_params_t params{.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
  ucp_context_h context = nullptr;
  if (UCX_CALL(ucx, ucp_init_version, UCP_API_MAJOR, UCP_API_MINOR, &params, nullptr, &context) != UCS_OK) return true;
  ucp_context_attr_t attributes{.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
  UCX_CALL(ucx, ucp_context_query, context, &attributes);
  UCX_CALL(ucx, ucp_cleanup, context);
  return (attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) == 0;
}

gpurun_mpi_info ask_mpi() {
  if (!mpi_says("PMPI_Initialized") || mpi_says("PMPI_Finalized")) {
    throw StatusError(GPURUN_ERROR_STATE, "an MPI can be asked about CUDA only between MPI_Init and MPI_Finalize");
  }
  const auto [built, on] = pmpi::ask_about_cuda(find_symbol);
  const Settings::BufferMode mode = resolved_settings().settings.buffers.mode;
  if (mode == Settings::BufferMode::direct && on == false) {
    throw Error("buffers.mode is direct, but this MPI's CUDA support is missing or off", "Leave it at auto.");
  }
  const bool direct = mode == Settings::BufferMode::direct ||
                      (mode == Settings::BufferMode::automatic && on == true && !loaded_ucx_lacks_cuda());
  return {.cuda_built = built == true,
          .cuda_aware = on == true,
          .intercepted = 0,
          .buffer_mode = direct ? GPURUN_BUFFERS_DIRECT : GPURUN_BUFFERS_STAGED};
}

std::optional<gpurun_mpi_info> ask_interceptor() {
  auto* query = reinterpret_cast<int (*)(int*, int*, int*)>(dlsym(RTLD_DEFAULT, "gpurun_intercept_query"));
  gpurun_mpi_info info{.intercepted = 1};
  int staged = 0;
  if (query == nullptr || query(&info.cuda_built, &info.cuda_aware, &staged) != 0) return std::nullopt;
  info.buffer_mode = staged != 0 ? GPURUN_BUFFERS_STAGED : GPURUN_BUFFERS_DIRECT;
  return info;
}

}  // namespace

const gpurun_mpi_info& mpi_info() {
  // If this throws, the next call tries again.
  static const gpurun_mpi_info info = [] {
    const auto intercepted = ask_interceptor();
    return intercepted ? *intercepted : ask_mpi();
  }();
  return info;
}

void prepare_mpi() {
  const bool direct = resolved_settings().settings.buffers.mode == Settings::BufferMode::direct;
  if (direct && !mpi_says("PMPI_Initialized")) pmpi::turn_on_cuda(find_symbol);
}

}  // namespace gpurun::api

using namespace gpurun::api;

gpurun_status gpurun_get_mpi_info(const gpurun_mpi_info** info) {
  return with_status([&] {
    require(info != nullptr, "gpurun_get_mpi_info needs a place for its result");
    *info = &mpi_info();
  });
}
