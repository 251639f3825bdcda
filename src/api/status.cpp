#include "api/status.hpp"

#include <array>
#include <cstdio>

#include "base/error.hpp"

namespace gpurun::api {
namespace {

// Of a fixed size, so that it can also tell of a lack of memory.
thread_local std::array<char, 2048> last_error{};

gpurun_status fail(gpurun_status status, const char* cause, const char* remedy = "") {
  std::snprintf(last_error.data(), last_error.size(), "%s%s%s", cause, *remedy != '\0' ? ". " : "", remedy);
  return status;
}

}  // namespace

gpurun_status with_status(const std::function<void()>& body) {
  try {
    body();
    return GPURUN_OK;
  } catch (const StatusError& failure) {
    return fail(failure.status, failure.what());
  } catch (const Error& failure) {
    return fail(GPURUN_ERROR_SETUP, failure.what(), failure.remedy().c_str());
  } catch (const std::exception& failure) {
    return fail(GPURUN_ERROR_SYSTEM, failure.what());
  }
}

}  // namespace gpurun::api

const char* gpurun_last_error() { return gpurun::api::last_error.data(); }

const char* gpurun_version() { return GPURUN_VERSION; }
