#include "preload/loaded_mpi.hpp"

#include <dlfcn.h>
#include <link.h>

#include <string_view>
#include <vector>

namespace gpurun::preload {
namespace {

// Every MPI has it, and gpurun does not.
constexpr const char* telltale = "PMPI_Get_version";

std::vector<std::string> loaded_objects() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(info->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

// Python loads its MPI with RTLD_LOCAL, where only that object's own handle finds it.
void* find_anywhere(const char* name) {
  void* found = dlsym(RTLD_DEFAULT, name);
  if (found != nullptr) return found;
  for (const std::string& path : loaded_objects()) {
    void* object = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (object == nullptr) continue;
    found = dlsym(object, name);
    dlclose(object);
    if (found != nullptr) break;
  }
  return found;
}

}  // namespace

std::string object_holding(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fname : "";
}

std::optional<LoadedMpi> LoadedMpi::find() {
  // A library of serial stand-ins has no profiling interface.
  for (const char* name : {telltale, "MPI_Comm_rank"}) {
    const std::string path = object_holding(find_anywhere(name));
    void* handle = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (handle != nullptr) return LoadedMpi(path, handle);
  }
  return std::nullopt;
}

std::string LoadedMpi::abi() const {
  if (path_.find("libmpi_abi") != std::string::npos) return "";
  return dlsym(handle_, "ompi_mpi_comm_world") != nullptr ? "openmpi"
         : dlsym(handle_, "MPIR_Dup_fn") != nullptr       ? "mpich"
                                                          : "";
}

void* LoadedMpi::symbol(const char* name) const {
  // The program's copy of an object is the one in use, but gpurun's copy of a function is not the MPI's.
  const bool function = std::string_view(name).find("MPI") <= 1;
  void* found = function ? dlsym(RTLD_NEXT, name) : dlsym(RTLD_DEFAULT, name);
  return found != nullptr ? found : dlsym(handle_, name);
}

// A tool that has its own PMPI_X would not come back to gpurun's, so it is called in the MPI's place.
void* LoadedMpi::profiler(const char* name) const {
  void* next = dlsym(RTLD_NEXT, name);
  void* profiling = symbol(("P" + std::string(name)).c_str());
  if (next == nullptr || next == profiling) return nullptr;
  const std::string holder = object_holding(next);
  return holder != path_ && holder != object_holding(profiling) ? next : nullptr;
}

}  // namespace gpurun::preload
