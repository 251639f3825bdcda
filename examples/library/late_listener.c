// Connects to a UCX listener on this machine that starts a second later than its client.
//
//   cc late_listener.c $(pkg-config --cflags --libs gpurun ucx) -pthread -o late-listener
//   ./late-listener PORT
#include <arpa/inet.h>
#include <gpurun/gpurun.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

static struct sockaddr_in address;
static atomic_bool finished;

static void check(ucs_status_t status) {
  if (status == UCS_OK) return;
  fprintf(stderr, "UCX: %s\n", ucs_status_string(status));
  exit(1);
}

static ucp_worker_h new_worker(void) {
  const ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
  const ucp_worker_params_t defaults = {0};
  ucp_context_h context = NULL;
  ucp_worker_h worker = NULL;
  check(ucp_init(&features, NULL, &context));
  check(ucp_worker_create(context, &defaults, &worker));
  return worker;
}

static void accept_client(ucp_conn_request_h request, void* worker) {
  const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = request};
  ucp_ep_h endpoint = NULL;
  check(ucp_ep_create(worker, &params, &endpoint));
}

static void* listen_late(void* worker) {
  sleep(1);
  const ucp_listener_params_t params = {
      .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
      .sockaddr = {(struct sockaddr*)&address, sizeof address},
      .conn_handler = {accept_client, worker}};
  ucp_listener_h listener = NULL;
  check(ucp_listener_create(worker, &params, &listener));
  puts("listening");
  while (!finished) {
    if (ucp_worker_progress(worker) == 0) usleep(1000);
  }
  ucp_listener_destroy(listener);
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s PORT\n", argv[0]);
    return 2;
  }
  address = (struct sockaddr_in){AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}, {0}};
  ucp_worker_h worker = new_worker();
  pthread_t server;
  pthread_create(&server, NULL, listen_late, new_worker());

  const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
                                  .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                                  .sockaddr = {(struct sockaddr*)&address, sizeof address}};
  ucp_ep_h endpoint = NULL;
  puts("connecting");
  const gpurun_status status = gpurun_ucx_connect(NULL, worker, &params, &endpoint);
  puts(status == GPURUN_OK ? "connected" : gpurun_last_error());

  finished = 1;
  pthread_join(server, NULL);
  return status != GPURUN_OK;
}
