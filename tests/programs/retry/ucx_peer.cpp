// ucx-peer PORT: connects with gpurun::ucx_connect, and waits until the peer has gone. A single try comes first.
// ucx-peer PORT connect: the same without that try.
// ucx-peer PORT accept|reject: that peer. It prints `listening`, answers clients, and exits when stdin ends.
#include <arpa/inet.h>
#include <poll.h>
#include <ucp/api/ucp.h>

#include <cstdio>
#include <filesystem>
#include <gpurun/gpurun.hpp>
#include <string>

namespace {

ucp_worker_h worker = nullptr;
ucp_listener_h listener = nullptr;

void check(ucs_status_t status) {
  if (status != UCS_OK) throw std::runtime_error(ucs_status_string(status));
}

void accept_client(ucp_conn_request_h request, void*) {
  const ucp_ep_params_t params{.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = request};
  ucp_ep_h endpoint = nullptr;
  ucp_ep_create(worker, &params, &endpoint);
}

void reject_client(ucp_conn_request_h request, void*) { ucp_listener_reject(listener, request); }

void serve(const ucs_sock_addr_t& address, bool accept) {
  const ucp_listener_params_t params{
      .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
      .sockaddr = address,
      .conn_handler = {accept ? accept_client : reject_client, nullptr}};
  check(ucp_listener_create(worker, &params, &listener));
  dprintf(1, "listening\n");
  for (pollfd input{.fd = 0, .events = POLLIN}; poll(&input, 1, 1) == 0;) ucp_worker_progress(worker);
}

auto open_descriptors() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

void connect_to(const ucs_sock_addr_t& address, bool with_first_try) {
  int failures = 0;
  const ucp_ep_params_t params{
      .field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_ERR_HANDLER |
                    UCP_EP_PARAM_FIELD_USER_DATA,
      .err_handler = {[](void* count, ucp_ep_h, ucs_status_t) { ++*static_cast<int*>(count); }},
      .user_data = &failures,
      .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
      .sockaddr = address};
  if (with_first_try) {
    gpurun::RetryPolicy once = gpurun::retry_policy().value();
    once.count = 0;
    const auto first = gpurun::ucx_connect(worker, params, once);
    dprintf(2, "first try: status %d\n", first ? GPURUN_OK : first.error().status());
  }
  const auto descriptors = open_descriptors();

  const auto result = gpurun::ucx_connect(worker, params);
  if (!result) {
    dprintf(1, "status %d, %d handled, %td leaked: %s\n", result.error().status(), failures,
            open_descriptors() - descriptors, result.error().what());
    return;
  }
  dprintf(2, "connected, %d handled\n", failures);
  while (failures == 0) ucp_worker_progress(worker);
  dprintf(1, "peer gone, %d handled\n", failures);
}

}  // namespace

int main(int argc, char** argv) try {
  const sockaddr_in loopback{AF_INET, htons(std::stoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
  const ucs_sock_addr_t address{reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback};
  const ucp_params_t features{.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
  const ucp_worker_params_t defaults{};
  ucp_context_h context = nullptr;
  check(ucp_init(&features, nullptr, &context));
  check(ucp_worker_create(context, &defaults, &worker));
  const std::string role = argc > 2 ? argv[2] : "";
  role == "accept" || role == "reject" ? serve(address, role == "accept") : connect_to(address, role.empty());
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
