#include "device/cuda/driver.hpp"

#include <dlfcn.h>

#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "base/loader.hpp"
#include "base/log.hpp"

namespace gpurun::device {
namespace {

std::atomic<unsigned long long> loads_at_last_miss;

template <class Function>
bool bind(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

const Driver* look_up() {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  auto table = std::make_unique<Driver>();
  const char* missing = nullptr;
#define GPURUN_QUOTE(name) #name
#define GPURUN_BIND(name) \
  if (!bind(library, GPURUN_QUOTE(name), table->name)) missing = #name;
  GPURUN_GRAPH_FUNCTIONS(GPURUN_BIND)
  table->has_graphs = std::exchange(missing, nullptr) == nullptr;
  GPURUN_DRIVER_FUNCTIONS(GPURUN_BIND)
  bind(library, "cuCtxGetId", table->cuCtxGetId);
  bind(library, "cuStreamWriteValue32_v2", table->write_in_stream);
  if (missing == nullptr) return table.release();
  log::warning_once("old-driver", std::string("the CUDA driver has no ") + missing +
                                      ", so device buffers are not moved. Install driver R470 or later.");
  return nullptr;
}

std::string describe(const char* call, CUresult result) {
  const char* name = nullptr;
  driver().cuGetErrorName(result, &name);
  return std::string(call) + " gave " + (name != nullptr ? name : "error " + std::to_string(result));
}

}  // namespace

std::atomic<const Driver*> driver_found;
Bookmark looked_up_to;

void use_bookmark(const char* empty_library) {
  looked_up_to = Bookmark(empty_library);
  loaded_driver();
}

const Driver* look_for_driver() {
  looked_up_to.move_to_end();
  const unsigned long long loads = loads_so_far();
  if (loads == loads_at_last_miss.load(std::memory_order_relaxed)) return nullptr;
  const Driver* table = look_up();
  if (table == nullptr) {
    loads_at_last_miss = loads;
    return nullptr;
  }
  const Driver* known = nullptr;
  if (driver_found.compare_exchange_strong(known, table)) return table;
  delete table;
  return known;
}

DriverError::DriverError(const char* call, int code)
    : std::runtime_error(describe(call, static_cast<CUresult>(code))), code_(code) {}

bool DriverError::is_lack_of_memory() const { return code_ == CUDA_ERROR_OUT_OF_MEMORY; }

}  // namespace gpurun::device
