// libgpurun for C++20: the functions of gpurun.h, with results in place of statuses and with RAII.
#pragma once

#include <gpurun/gpurun.h>

#include <exception>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

namespace gpurun {
// Keeps these names apart from those inside the library.
inline namespace v1 {

using Placement = gpurun_placement;
using MpiInfo = gpurun_mpi_info;
using RetryPolicy = gpurun_retry_policy;

class Failure : public std::runtime_error {
 public:
  /// Takes its text from this thread's last failure.
  explicit Failure(gpurun_status status) : std::runtime_error(gpurun_last_error()), status_(status) {}

  [[nodiscard]] gpurun_status status() const { return status_; }

 private:
  gpurun_status status_;
};

/// A value, or the reason why there is none. Asking for a value that is not there throws that `Failure`.
template <class Value = std::monostate>
class [[nodiscard]] Result {
 public:
  Result(Value value) : content_(std::move(value)) {}
  Result(Failure failure) : content_(std::move(failure)) {}

  explicit operator bool() const { return content_.index() == 0; }
  [[nodiscard]] const Failure& error() const { return std::get<Failure>(content_); }

  const Value& value() const& { return *this ? std::get<0>(content_) : throw error(); }
  Value value() && { return *this ? std::get<0>(std::move(content_)) : throw error(); }
  const Value* operator->() const { return &value(); }

 private:
  std::variant<Value, Failure> content_;
};

namespace detail {

template <class Value>
Result<Value> result_of(gpurun_status status, Value value) {
  if (status != GPURUN_OK) return Failure(status);
  return value;
}

template <class Value>
Result<Value> query(gpurun_status (*function)(const Value**)) {
  const Value* value = nullptr;
  const gpurun_status status = function(&value);
  return result_of(status, status == GPURUN_OK ? *value : Value{});
}

}  // namespace detail

inline std::string_view version() { return gpurun_version(); }
inline Result<Placement> bind() { return detail::query(gpurun_bind); }
inline Result<Placement> placement() { return detail::query(gpurun_get_placement); }
inline Result<MpiInfo> mpi_info() { return detail::query(gpurun_get_mpi_info); }

/// Yields the pointer to give to MPI for a buffer, and copies back at the end of its scope.
template <class Element>
class Guard {
 public:
  static Result<Guard> open(std::span<Element> buffer, gpurun_access access) {
    gpurun_guard* guard = nullptr;
    void* pointer = nullptr;
    void* start = const_cast<std::remove_const_t<Element>*>(buffer.data());
    const gpurun_status status = gpurun_guard_open(start, buffer.size_bytes(), access, &guard, &pointer);
    return detail::result_of(status, Guard(guard, static_cast<Element*>(pointer)));
  }

  Guard(Guard&& other) noexcept : Guard(std::exchange(other.guard_, nullptr), std::exchange(other.data_, nullptr)) {}
  Guard& operator=(Guard&&) = delete;

  /// Nothing is copied back while an exception unwinds. A copy that fails here ends the program rather than let it
  /// go on with stale data; call `close` to handle that.
  ~Guard() {
    if (std::uncaught_exceptions() > exceptions_) {
      gpurun_guard_discard(guard_);
    } else if (gpurun_guard_close(guard_) != GPURUN_OK) {
      std::terminate();
    }
  }

  [[nodiscard]] Element* data() const { return data_; }

  Result<> close() {
    data_ = nullptr;
    return detail::result_of(gpurun_guard_close(std::exchange(guard_, nullptr)), std::monostate{});
  }

 private:
  Guard(gpurun_guard* guard, Element* data) : guard_(guard), data_(data) {}

  gpurun_guard* guard_;
  Element* data_;
  int exceptions_ = std::uncaught_exceptions();
};

/// Guards for the three kinds of `gpurun_access`.
template <class Element>
Result<Guard<const Element>> guard_read(const Element* data, size_t count) {
  return Guard<const Element>::open({data, count}, GPURUN_READ);
}

template <class Element>
Result<Guard<Element>> guard_overwrite(Element* data, size_t count) requires(!std::is_const_v<Element>) {
  return Guard<Element>::open({data, count}, GPURUN_OVERWRITE);
}

template <class Element>
Result<Guard<Element>> guard_read_write(Element* data, size_t count) requires(!std::is_const_v<Element>) {
  return Guard<Element>::open({data, count}, GPURUN_READ_WRITE);
}

inline Result<RetryPolicy> retry_policy() {
  RetryPolicy policy{};
  const gpurun_status status = gpurun_get_retry_policy(&policy);
  return detail::result_of(status, policy);
}

/// Calls `operation()`, which returns a `gpurun_attempt`. An exception from it ends the retries and is passed on.
template <class Operation>
Result<> retry(Operation operation, const std::optional<RetryPolicy>& policy = std::nullopt) {
  struct Call {
    Operation& operation;
    std::exception_ptr thrown;
  } call{operation, nullptr};
  const auto attempt = [](void* data) -> gpurun_attempt {
    auto& self = *static_cast<Call*>(data);
    try {
      return self.operation();
    } catch (...) {
      self.thrown = std::current_exception();
      return GPURUN_FAIL;
    }
  };
  const gpurun_status status = gpurun_retry(policy ? &*policy : nullptr, attempt, &call);
  if (call.thrown) std::rethrow_exception(call.thrown);
  return detail::result_of(status, std::monostate{});
}

inline Result<ucp_ep*> ucx_connect(ucp_worker* worker, const ucp_ep_params& params,
                                   const std::optional<RetryPolicy>& policy = std::nullopt) {
  ucp_ep* endpoint = nullptr;
  const gpurun_status status = gpurun_ucx_connect(policy ? &*policy : nullptr, worker, &params, &endpoint);
  return detail::result_of(status, endpoint);
}

}  // namespace v1
}  // namespace gpurun
