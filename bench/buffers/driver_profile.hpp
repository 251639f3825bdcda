#pragma once

#include <dlfcn.h>

#include <chrono>
#include <cstdint>
#include <iomanip>
#include <map>
#include <mutex>
#include <sstream>
#include <stdexcept>
#include <string>

/// Counts and times the process's calls to the CUDA driver, whoever makes them. It loads CUPTI, which not every toolkit
/// has, at run time.
class DriverProfile {
 public:
  explicit DriverProfile(const char* cupti) {
    using Callback = decltype(&on_call);
    void* library = dlopen(cupti, RTLD_NOW);
    if (library == nullptr) throw std::runtime_error(dlerror());
    const auto subscribe = reinterpret_cast<int (*)(void**, Callback, void*)>(dlsym(library, "cuptiSubscribe"));
    const auto enable = reinterpret_cast<int (*)(uint32_t, void*, int)>(dlsym(library, "cuptiEnableDomain"));
    constexpr int driver_api = 1;
    void* subscriber = nullptr;
    if (subscribe == nullptr || enable == nullptr || subscribe(&subscriber, on_call, this) != 0 ||
        enable(1, subscriber, driver_api) != 0) {
      throw std::runtime_error(std::string(cupti) + " does not trace the driver's calls");
    }
  }

  void set_counting(bool is_counting) {
    const std::scoped_lock lock(mutex_);
    is_counting_ = is_counting;
    repeats_ += static_cast<int>(is_counting);
  }

  /// For each function that took a fifth of a microsecond, its calls and time in one repeat. Counting then begins anew.
  std::string take() {
    const std::scoped_lock lock(mutex_);
    std::ostringstream text;
    text << std::fixed << std::setprecision(1);
    for (const auto& [name, total] : totals_) {
      if (total.microseconds > 0.2 * repeats_)
        text << ' ' << name << '=' << total.calls / repeats_ << '/' << total.microseconds / repeats_;
    }
    totals_.clear();
    repeats_ = 0;
    return text.str();
  }

 private:
  /// The start of CUpti_CallbackData.
  struct Call {
    int is_returning;
    const char* name;
  };
  struct Total {
    double calls = 0;
    double microseconds = 0;
  };

  static void on_call(void* self, int, uint32_t, const Call* call) {
    static thread_local std::chrono::steady_clock::time_point began;
    const auto now = std::chrono::steady_clock::now();
    if (call->is_returning == 0) {
      began = now;
      return;
    }
    auto& profile = *static_cast<DriverProfile*>(self);
    const std::scoped_lock lock(profile.mutex_);
    if (!profile.is_counting_) return;
    Total& total = profile.totals_[call->name];
    ++total.calls;
    total.microseconds += std::chrono::duration<double, std::micro>(now - began).count();
  }

  std::mutex mutex_;
  bool is_counting_ = false;
  int repeats_ = 0;
  std::map<std::string_view, Total> totals_;
};
