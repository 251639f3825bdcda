#include <ucp/api/ucp.h>

#include <mutex>
#include <set>

#include "transport/real_symbol.hpp"
#include "transport/retrier.hpp"
#include "transport/ucx_memory.hpp"

namespace gpurun::transport {
namespace {

std::mutex contexts_mutex;

// Never destroyed: a program may call MPI_Finalize from its own exit handlers.
std::set<ucp_context_h>& contexts_without_cuda() {
  static auto& contexts = *new std::set<ucp_context_h>;
  return contexts;
}

bool handles_cuda(ucp_context_h context, const void* caller) {
  auto* query = real_function<decltype(ucp_context_query)>("ucp_context_query", caller);
  ucp_context_attr_t attributes{.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
  return query != nullptr && query(context, &attributes) == UCS_OK &&
         (attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0;
}

template <class... Arguments>
ucs_status_t open_ucx(const char* name, const void* caller, bool repeatable, Arguments... arguments) {
  auto* real = real_function<ucs_status_t(Arguments...)>(name, caller);
  if (real == nullptr) return UCS_ERR_UNSUPPORTED;
  if (!repeatable) return real(arguments...);
  return static_cast<ucs_status_t>(open_with_retry({Transport::ucx, name}, [&] { return real(arguments...); }));
}

}  // namespace

bool ucx_lacks_cuda() {
  const std::scoped_lock lock(contexts_mutex);
  return !contexts_without_cuda().empty();
}

GPURUN_INTERCEPTOR ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                                                 const ucp_params_t* params, const ucp_config_t* config,
                                                 ucp_context_h* context_p) {
  const void* caller = __builtin_return_address(0);
  const ucs_status_t status =
      open_ucx(__func__, caller, true, api_major_version, api_minor_version, params, config, context_p);
  if (status == UCS_OK && !handles_cuda(*context_p, caller)) {
    const std::scoped_lock lock(contexts_mutex);
    contexts_without_cuda().insert(*context_p);
  }
  return status;
}

GPURUN_INTERCEPTOR void ucp_cleanup(ucp_context_h context_p) {
  {
    const std::scoped_lock lock(contexts_mutex);
    contexts_without_cuda().erase(context_p);
  }
  if (auto* real = real_function<void(ucp_context_h)>(__func__, __builtin_return_address(0))) real(context_p);
}

GPURUN_INTERCEPTOR ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t* params,
                                                  ucp_worker_h* worker_p) {
  return open_ucx(__func__, __builtin_return_address(0), true, context, params, worker_p);
}

GPURUN_INTERCEPTOR ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t* params, ucp_ep_h* ep_p) {
  // A connection request is consumed even by a call that fails.
  const bool repeatable = params == nullptr || (params->field_mask & UCP_EP_PARAM_FIELD_CONN_REQUEST) == 0;
  return open_ucx(__func__, __builtin_return_address(0), repeatable, worker, params, ep_p);
}

}  // namespace gpurun::transport
