#pragma once

#include <optional>
#include <string>

namespace gpurun::preload {

/// The MPI library that the program has loaded, wherever in the process it is.
class LoadedMpi {
 public:
  static std::optional<LoadedMpi> find();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] void* handle() const { return handle_; }
  /// `openmpi`, `mpich`, `standard`, or empty for any other.
  [[nodiscard]] std::string abi() const;

  /// The symbol as the program would have found it without gpurun.
  [[nodiscard]] void* symbol(const char* name) const;
  /// The function `MPI_X` of a profiler that comes after gpurun, if there is one.
  [[nodiscard]] void* profiler(const char* name) const;

 private:
  LoadedMpi(std::string path, void* handle) : path_(std::move(path)), handle_(handle) {}

  std::string path_;
  void* handle_;
};

/// The path of the object that holds `address`.
std::string object_holding(const void* address);

/// One of this library's own exports, or null.
void* own_symbol(const char* name);

}  // namespace gpurun::preload
