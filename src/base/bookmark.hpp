#pragma once

#include <dlfcn.h>
#include <link.h>

namespace gpurun {

/// An empty library at the end of the loader's list. While nothing follows it, nothing has been loaded, and seeing
/// that takes no lock. For one thread at a time.
class Bookmark {
 public:
  /// It is nowhere, and so never last.
  constexpr Bookmark() = default;
  explicit Bookmark(const char* library) : library_(library) {}

  [[nodiscard]] bool is_last() const {
    return entry_ != nullptr && __atomic_load_n(&entry_->l_next, __ATOMIC_RELAXED) == nullptr;
  }

  void move_to_end() {
    if (library_ == nullptr) return;
    entry_ = nullptr;
    if (handle_ != nullptr) dlclose(handle_);
    handle_ = dlopen(library_, RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&entry_));
    // Some profilers keep every library loaded.
    if (!is_last()) *this = {};
  }

 private:
  const char* library_ = nullptr;
  void* handle_ = nullptr;
  link_map* entry_ = nullptr;
};

}  // namespace gpurun
