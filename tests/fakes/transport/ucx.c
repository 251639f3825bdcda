// A stand-in for UCX, for the failures that the real one cannot be made to have.
#include <stdlib.h>
#include <ucp/api/ucp.h>

#include "script.h"

ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version, const ucp_params_t* params,
                              const ucp_config_t* config, ucp_context_h* context_p) {
  static int context;
  *context_p = (ucp_context_h)&context;
  return scripted_result(__func__);
}

ucs_status_t ucp_context_query(ucp_context_h context_p, ucp_context_attr_t* attr) {
  attr->memory_types = UCS_BIT(UCS_MEMORY_TYPE_HOST) | (getenv("FAKE_UCX_CUDA") ? UCS_BIT(UCS_MEMORY_TYPE_CUDA) : 0);
  return UCS_OK;
}

void ucp_cleanup(ucp_context_h context_p) { scripted_result(__func__); }

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t* params, ucp_worker_h* worker_p) {
  return scripted_result(__func__);
}

ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t* params, ucp_ep_h* ep_p) {
  return scripted_result(__func__);
}
