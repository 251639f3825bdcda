#include <atomic>
#include <map>
#include <mutex>

#include "api/retry.hpp"
#include "api/status.hpp"
#include "api/ucx_library.hpp"
#include "transport/failures.hpp"

namespace gpurun::api {
namespace {

/// A peer that takes the connection and then never answers must not hang the caller.
constexpr std::chrono::seconds answer_limit{30};
constexpr std::chrono::microseconds idle_pause{200};
constexpr uint64_t known_fields = 2 * UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR - 1;

/// Keeps the failures of an endpoint that is still connecting from the program's handler, which has never seen it.
/// The handler's argument cannot carry this, because to UCX that is also the endpoint's user data.
struct ErrorRelay {
  std::atomic<ucp_err_handler_cb_t> program_handler = nullptr;
  std::atomic<ucs_status_t> failure = UCS_OK;
};

/// UCX does not tell when an endpoint is gone, so a relay stays, and serves the next one at the same address.
ErrorRelay& relay_of(ucp_ep_h endpoint) {
  static std::mutex mutex;
  static auto& relays = *new std::map<ucp_ep_h, ErrorRelay>;
  const std::scoped_lock lock(mutex);
  return relays[endpoint];
}

void relay_error(void* user_data, ucp_ep_h endpoint, ucs_status_t status) {
  ErrorRelay& relay = relay_of(endpoint);
  relay.failure = status;
  if (const auto handler = relay.program_handler.load()) handler(user_data, endpoint, status);
}

/// UCS_ERR_CANCELED if the process is told to stop.
ucs_status_t finish(const Ucx& ucx, ucp_worker_h worker, ucs_status_ptr_t request, Sleeper& sleeper) {
  if (!UCS_PTR_IS_PTR(request)) return UCS_PTR_STATUS(request);
  const auto deadline = std::chrono::steady_clock::now() + answer_limit;
  ucs_status_t status = UCS_INPROGRESS;
  while (status == UCS_INPROGRESS) {
    const bool busy = UCX_CALL(ucx, ucp_worker_progress, worker) != 0;
    status = UCX_CALL(ucx, ucp_request_check_status, request);
    if (status != UCS_INPROGRESS) break;
    if (!busy && !sleeper.sleep(idle_pause)) status = UCS_ERR_CANCELED;
    if (std::chrono::steady_clock::now() > deadline) status = UCS_ERR_TIMED_OUT;
  }
  UCX_CALL(ucx, ucp_request_free, request);
  return status;
}

ucs_status_t connect_once(const Ucx& ucx, ucp_worker_h worker, ucp_ep_params_t params, ucp_ep_h* result,
                          Sleeper& sleeper) {
  const auto given = [&](uint64_t field) { return (params.field_mask & field) != 0; };
  const ucp_err_handler_t handler = given(UCP_EP_PARAM_FIELD_ERR_HANDLER) ? params.err_handler : ucp_err_handler_t{};
  params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLER;
  params.err_handler = {relay_error, handler.arg};
  if (given(UCP_EP_PARAM_FIELD_SOCK_ADDR) && !given(UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE)) {
    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  }

  ucp_ep_h endpoint = nullptr;
  ucs_status_t status = UCX_CALL(ucx, ucp_ep_create, worker, &params, &endpoint);
  if (status != UCS_OK) return status;
  ErrorRelay& relay = relay_of(endpoint);
  relay.program_handler = nullptr;
  relay.failure = UCS_OK;
  const ucp_request_param_t plain{};
  status = finish(ucx, worker, UCX_CALL(ucx, ucp_ep_flush_nbx, endpoint, &plain), sleeper);
  if (relay.failure != UCS_OK) status = relay.failure;
  if (status == UCS_OK) {
    relay.program_handler = handler.cb;
    *result = endpoint;
    return status;
  }
  // UCX allows a close by force only where it handles the peer's failure.
  const bool force = given(UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE) && params.err_mode == UCP_ERR_HANDLING_MODE_PEER;
  const ucp_request_param_t closing{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                    .flags = force ? uint32_t{UCP_EP_CLOSE_FLAG_FORCE} : 0};
  finish(ucx, worker, UCX_CALL(ucx, ucp_ep_close_nbx, endpoint, &closing), sleeper);
  return status;
}

bool worth_retrying(ucs_status_t status, const ucp_ep_params_t& params) {
  const bool nobody_listens = status == UCS_ERR_NOT_CONNECTED || status == UCS_ERR_UNREACHABLE ||
                              status == UCS_ERR_CONNECTION_RESET || status == UCS_ERR_ENDPOINT_TIMEOUT;
  // After a stop, the wait for the next try ends at once and gives the right status.
  return status == UCS_ERR_CANCELED || (nobody_listens && (params.field_mask & UCP_EP_PARAM_FIELD_SOCK_ADDR) != 0) ||
         transport::passing_failure({transport::Transport::ucx, "ucp_ep_create"}, status);
}

}  // namespace
}  // namespace gpurun::api

using namespace gpurun::api;

gpurun_status gpurun_ucx_connect(const gpurun_retry_policy* policy, ucp_worker_h worker, const ucp_ep_params_t* params,
                                 ucp_ep_h* endpoint) {
  const void* caller = __builtin_return_address(0);
  return with_status([&] {
    require(worker != nullptr && params != nullptr && endpoint != nullptr,
            "gpurun_ucx_connect needs a worker, parameters and a place for the endpoint");
    *endpoint = nullptr;
    require((params->field_mask & UCP_EP_PARAM_FIELD_CONN_REQUEST) == 0,
            "a connection request can be accepted only once. Use ucp_ep_create for it.");
    require((params->field_mask & ~known_fields) == 0, "the endpoint's parameters have fields that are new to gpurun");
    const Ucx ucx(caller);
    if (ucx.find<void>("ucp_ep_close_nbx") == nullptr) {
      throw StatusError(GPURUN_ERROR_STATE, "gpurun_ucx_connect needs the program to have loaded UCX 1.10 or later");
    }
    retry(policy, [&](gpurun::Sleeper& sleeper) -> Outcome {
      const ucs_status_t status = connect_once(ucx, worker, *params, endpoint, sleeper);
      if (status == UCS_OK) return {GPURUN_DONE};
      return {worth_retrying(status, *params) ? GPURUN_TRY_AGAIN : GPURUN_FAIL,
              std::string("connecting failed with \"") + UCX_CALL(ucx, ucs_status_string, status) + '"'};
    });
  });
}
