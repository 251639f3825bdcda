#pragma once

/// Marks a function that stands in for a transport's own.
#define GPURUN_INTERCEPTOR extern "C" __attribute__((visibility("default")))

namespace gpurun::transport {

/// The definition that the code at `caller` would have reached without gpurun, or null. It loads nothing, and
/// remembers nothing, because MPIs unload their transports and load them again.
void* real_symbol(const char* name, const void* caller);

template <class Function>
Function* real_function(const char* name, const void* caller) {
  return reinterpret_cast<Function*>(real_symbol(name, caller));
}

}  // namespace gpurun::transport
