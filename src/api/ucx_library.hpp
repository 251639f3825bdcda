#pragma once

#include <dlfcn.h>
#include <ucp/api/ucp.h>

#include <memory>

#include "transport/real_symbol.hpp"

namespace gpurun::api {

/// The UCX that the program has loaded. Its functions come from the library itself, past gpurun-intercept, or both
/// would retry.
class Ucx {
 public:
  explicit Ucx(const void* caller) {
    Dl_info library{};
    if (dladdr(transport::real_symbol("ucp_worker_progress", caller), &library) != 0) {
      handle_.reset(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD));
    }
  }

  [[nodiscard]] bool loaded() const { return handle_ != nullptr; }

  template <class Function>
  Function* find(const char* name) const {
    return loaded() ? reinterpret_cast<Function*>(dlsym(handle_.get(), name)) : nullptr;
  }

 private:
  struct Close {
    void operator()(void* handle) const { dlclose(handle); }
  };
  std::unique_ptr<void, Close> handle_;
};

#define UCX_CALL(ucx, name, ...) (ucx).find<decltype(name)>(#name)(__VA_ARGS__)

}  // namespace gpurun::api
