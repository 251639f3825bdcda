// The dynamic linker takes a function from the first library on the link line that has it, so gpurun-intercept loses
// where it follows the MPI. The program itself comes before all libraries: it gets a weak definition of each
// intercepted function, which leads on to gpurun-intercept.
#pragma once

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/// Makes the program need the library, also under --as-needed.
int gpurun_intercept_query(int*, int*, int*);
__attribute__((used)) static int (*const needed)(int*, int*, int*) = gpurun_intercept_query;

static void* object_holding(void* address) {
  Dl_info info;
  return dladdr(address, &info) != 0 ? info.dli_fbase : NULL;
}

static void* find_target(const char* name) {
  // A profiler that stands before the MPI keeps its turn, and comes back through the PMPI_ name.
  void* next = strncmp(name, "MPI", 3) == 0 ? dlsym(RTLD_NEXT, name) : NULL;
  if (next != NULL && object_holding(next) != object_holding(dlsym(RTLD_NEXT, "PMPI_Get_version"))) return next;
  return dlsym(dlopen("libgpurun-intercept.so", RTLD_LAZY | RTLD_NOLOAD), name);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own
#define FORWARD(name, parameters, arguments)         \
  __attribute__((weak)) int name parameters {        \
    static void* _Atomic target;                     \
    if (target == NULL) target = find_target(#name); \
    return ((int(*) parameters)target)arguments;     \
  }
// NOLINTEND(bugprone-macro-parentheses)
