// What an MPI's transport component does when it starts, on the stand-in libraries.
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

typedef int PsmOpen(const void* job_key, const void* options, intptr_t* endpoint, uint64_t* id);
typedef int PsmClose(intptr_t endpoint);
PsmOpen psm_ep_open, psm2_ep_open;
PsmClose psm_ep_close, psm2_ep_close;

static int use_psm(PsmOpen* open_endpoint, PsmClose* close_endpoint) {
  intptr_t endpoint = 0;
  uint64_t id = 0;
  const int code = open_endpoint(NULL, NULL, &endpoint, &id);
  if (code != 0) return code;
  const char* work = getenv("TEST_WORK_MS");
  if (work != NULL) usleep(strtol(work, NULL, 10) * 1000);
  return close_endpoint(endpoint);
}

static int use_ucx(uint64_t endpoint_fields) {
  const ucp_ep_params_t parameters = {.field_mask = endpoint_fields};
  ucp_context_h context = NULL;
  ucp_worker_h worker = NULL;
  ucp_ep_h endpoint = NULL;
  ucs_status_t status = ucp_init(NULL, NULL, &context);
  if (status != UCS_OK) return status;
  status = ucp_worker_create(context, NULL, &worker);
  if (status == UCS_OK) status = ucp_ep_create(worker, &parameters, &endpoint);
  ucp_cleanup(context);
  return status;
}

static int use_libfabric(const char* way) {
  struct fi_fabric_attr attributes = {.prov_name = getenv("FI_PROVIDER") ? getenv("FI_PROVIDER") : "plain"};
  struct fi_info info = {.fabric_attr = &attributes};
  struct fid request = {.fclass = FI_CLASS_CONNREQ};
  struct fid_fabric* fabric = NULL;
  struct fid_domain* domain = NULL;
  struct fid_ep* endpoint = NULL;
  const uint64_t flags = strcmp(way, "libfabric-flags") == 0;
  int code = fi_fabric(&attributes, &fabric, NULL);
  if (code == 0) code = fi_domain2(fabric, &info, &domain, flags, NULL);
  if (code != 0) return code;
  if (strcmp(way, "libfabric-accept") == 0) info.handle = &request;
  code = strcmp(way, "libfabric-scalable") == 0 ? fi_scalable_ep(domain, &info, &endpoint, NULL)
                                                : fi_endpoint2(domain, &info, &endpoint, flags, NULL);
  if (code == 0) code = fi_enable(endpoint);
  return code != 0 ? code : fi_control(&endpoint->fid, FI_GETOPSFLAG, NULL);
}

int use_transport(const char* way) {
  if (strcmp(way, "psm") == 0) return use_psm(psm_ep_open, psm_ep_close);
  if (strcmp(way, "psm2") == 0) return use_psm(psm2_ep_open, psm2_ep_close);
  if (strcmp(way, "ucx") == 0) return use_ucx(0);
  if (strcmp(way, "ucx-accept") == 0) return use_ucx(UCP_EP_PARAM_FIELD_CONN_REQUEST);
  return use_libfabric(way);
}
