// Preloaded, it makes the PSM device files in $FAKE_PSM_DIR seem to be in /dev, and hides any real ones.
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int starts_with(const char* text, const char* start) { return strncmp(text, start, strlen(start)) == 0; }

int access(const char* name, int type) {
  char moved[PATH_MAX];
  if (starts_with(name, "/dev/hfi1") || starts_with(name, "/dev/ipath")) {
    snprintf(moved, sizeof moved, "%s/%s", getenv("FAKE_PSM_DIR"), name + strlen("/dev/"));
    name = moved;
  }
  return faccessat(AT_FDCWD, name, type, 0);
}
