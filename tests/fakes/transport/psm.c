// A stand-in for PSM and PSM2, built once for each. Its contexts are the files context-0, context-1, ... in
// $FAKE_PSM_DIR. A process holds one by a lock, and it stays taken for $FAKE_PSM_LINGER_MS after the close.
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "script.h"

enum { device_failure = 23 };

static int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static long milliseconds(const char* name) {
  const char* text = getenv(name);
  return text != NULL ? strtol(text, NULL, 10) : 0;
}

static int take_context(void) {
  for (int index = 0;; ++index) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/context-%d", getenv("FAKE_PSM_DIR"), index);
    const int context = open(path, O_RDWR | O_CLOEXEC);
    if (context < 0) return -1;
    int64_t free_at = 0;
    if (flock(context, LOCK_EX | LOCK_NB) == 0 && pread(context, &free_at, sizeof free_at, 0) >= 0 &&
        now_ms() >= free_at) {
      return context;
    }
    close(context);
  }
}

int EP_OPEN(const void* job_key, const void* options, intptr_t* endpoint, uint64_t* id) {
  (void)job_key;
  (void)options;
  const int scripted = scripted_result(__func__);
  if (scripted != 0) return scripted;
  if (access(DEVICE, R_OK | W_OK) != 0) return BUSY_OR_ABSENT;
  // Like the driver, it abandons an open that a signal interrupts.
  if (usleep(milliseconds("FAKE_PSM_OPEN_MS") * 1000) != 0) return device_failure;
  const int context = take_context();
  if (context < 0) return BUSY_OR_ABSENT;
  *endpoint = context;
  *id = getpid();
  return 0;
}

int EP_CLOSE(intptr_t endpoint) {
  const int64_t free_at = now_ms() + milliseconds("FAKE_PSM_LINGER_MS");
  if (pwrite((int)endpoint, &free_at, sizeof free_at, 0) < 0) return device_failure;
  return close((int)endpoint);
}
