#include "preload/lookups.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <string>

#include "preload/dispatch.h"
#include "preload/loaded_mpi.hpp"

namespace gpurun::preload {
namespace {

const link_map* object_of(const void* address) {
  Dl_info info{};
  link_map* object = nullptr;
  return dladdr1(address, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) != 0 ? object : nullptr;
}

/// The first definition after `caller`'s object, in the order of loading.
void* next_after(const link_map* caller, const char* name) {
  for (const link_map* object = caller != nullptr ? caller->l_next : nullptr; object != nullptr;
       object = object->l_next) {
    void* library = dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    void* found = dlsym(library, name);
    dlclose(library);
    if (found != nullptr && object_of(found) == object) return found;
  }
  return nullptr;
}

std::string profiling_name(const char* name) { return name[0] == 'P' ? name : "P" + std::string(name); }

void* handle_for_default_lookup(const char* name) {
  const bool is_served =
      std::count(gpurun_call_names, gpurun_call_names + gpurun_call_count, profiling_name(name)) != 0;
  const auto loaded = is_served && dlsym(RTLD_DEFAULT, name) == own_symbol(name) ? LoadedMpi::find() : std::nullopt;
  return loaded && loaded->symbol(name) == nullptr ? loaded->handle() : RTLD_DEFAULT;
}

// It keeps no state and loads no back end, because tools look up from their constructors.
void* export_in_place_of(void* handle, const char* name, const void* caller) {
  // The profiling name, or a profiler would be called again by its own call.
  const std::string profiling = profiling_name(name);
  void* const own = own_symbol(profiling.c_str());
  if (own == nullptr) return nullptr;
  const link_map* asker = object_of(caller);
  const link_map* holder = object_of(handle == RTLD_NEXT ? next_after(asker, name) : dlsym(handle, name));
  const auto loaded = holder != nullptr && holder != asker ? LoadedMpi::find() : std::nullopt;
  if (!loaded || loaded->path() != holder->l_name || loaded->abi().empty()) return nullptr;
  // A layer that gpurun calls in the MPI's place must reach what lies below it.
  const void* below = loaded->symbol(profiling.c_str());
  if (below == nullptr) return profiling == "PMPIX_Query_cuda_support" ? own_symbol(name) : nullptr;
  return object_of(below) == holder ? own : nullptr;
}

}  // namespace
}  // namespace gpurun::preload

void* gpurun_export_in_place_of(void* handle, const char* name, const void* caller) {
  void* found = gpurun::preload::export_in_place_of(handle, name, caller);
  // Lookups that failed on the way are not the caller's.
  dlerror();
  return found;
}

void* gpurun_handle_for_default_lookup(const char* name) { return gpurun::preload::handle_for_default_lookup(name); }
