#include "device/driver_event.hpp"

#include "base/registry.hpp"
#include "device/cuda/driver.hpp"

namespace gpurun::device {
namespace {

std::mutex unused_mutex;
constinit Registry<const Context*, std::vector<CUevent>> unused_events;

CUevent take_event(const Context& context) {
  std::unique_lock lock(unused_mutex);
  std::vector<CUevent>& unused = unused_events.of(&context);
  CUevent event{};
  if (!unused.empty()) {
    event = unused.back();
    unused.pop_back();
    return event;
  }
  lock.unlock();
  GPURUN_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  return event;
}

void give_back(CUevent event, const Context& context) {
  const std::scoped_lock lock(unused_mutex);
  unused_events.of(&context).push_back(event);
}

}  // namespace

DriverEvent::DriverEvent(const Context& context) : context_(context) {
  const Context::Scope scope(context);
  CUevent event = take_event(context);
  const CUresult result = driver().cuEventRecord(event, stream_of(context));
  if (result != CUDA_SUCCESS) give_back(event, context);
  check("cuEventRecord", result);
  handle_ = event;
}

DriverEvent::~DriverEvent() { give_back(static_cast<CUevent>(handle_), context_); }

bool DriverEvent::has_passed() {
  if (has_passed_) return true;
  const Context::Scope scope(context_);
  const CUresult result = driver().cuEventQuery(static_cast<CUevent>(handle_));
  if (result == CUDA_ERROR_NOT_READY) return false;
  check("cuEventQuery", result);
  return has_passed_ = true;
}

}  // namespace gpurun::device
