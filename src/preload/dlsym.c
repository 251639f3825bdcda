// Tools such as Nsight Systems, and languages that bind at run time, take the MPI's functions from dlsym, and so would
// call it without passing this library.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

#include "preload/lookups.h"

typedef void* (*Dlsym)(void*, const char*);

#if defined(__x86_64__)
#define DLSYM_VERSION "GLIBC_2.2.5"
#elif defined(__aarch64__) || defined(__powerpc64__)
#define DLSYM_VERSION "GLIBC_2.17"
#else
#define DLSYM_VERSION "GLIBC_2.34"
#endif

static Dlsym next_dlsym(void) {
  static _Atomic Dlsym next;
  // The C library's own leads to any other library that stands in for it.
  if (next == NULL) next = (Dlsym)((Dlsym)dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION))(RTLD_NEXT, "dlsym");
  return next;
}

/// The linker sends this library's own lookups here.
void* __wrap_dlsym(void* handle, const char* name) { return next_dlsym()(handle, name); }

// dlsym goes by its return address, so it must be reached by a jump. Compilers make none on other processors.
#if defined(__x86_64__) || defined(__aarch64__)

/// Calls nothing, since sanitizers and allocators come here before they can serve a call.
static int names_mpi_function(const char* name) {
  if (name[0] == 'P') ++name;
  return name[0] == 'M' && name[1] == 'P' && name[2] == 'I' && (name[3] == '_' || name[3] == 'X');
}

static int starts_with(const char* name, const char* start) {
  while (*start != '\0' && *name == *start) ++name, ++start;
  return *start == '\0';
}

static int may_name_gpu_allocator(const char* name) {
  return starts_with(name, "cuMemAlloc") || starts_with(name, "cuMemCreate") || starts_with(name, "cuGetProcAddress");
}

__attribute__((visibility("default"))) void* dlsym(void* handle, const char* name) {
  if (names_mpi_function(name)) {
    if (handle == RTLD_DEFAULT) return next_dlsym()(gpurun_handle_for_default_lookup(name), name);
    void* export = gpurun_export_in_place_of(handle, name, __builtin_return_address(0));
    if (export != NULL) return export;
  }
  if (handle != RTLD_DEFAULT && handle != RTLD_NEXT && may_name_gpu_allocator(name))
    return gpurun_wrap_driver_function(name, next_dlsym()(handle, name), __builtin_return_address(0));
  return next_dlsym()(handle, name);
}

#endif
