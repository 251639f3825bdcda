#include "doctor/isolated.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/error.hpp"

namespace gpurun::doctor {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, status, details, remedies)

namespace {

constexpr std::array stop_signals{SIGINT, SIGTERM, SIGHUP};

void mask_stop_signals(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : stop_signals) {
    // One that is ignored, as under nohup, would stay pending if it were blocked.
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  sigprocmask(how, &signals, nullptr);
}

bool is_told_to_stop() {
  sigset_t pending;
  sigpending(&pending);
  return std::ranges::any_of(stop_signals, [&](int signal) { return sigismember(&pending, signal) == 1; });
}

Finding caught(const std::function<Finding()>& check) {
  try {
    return check();
  } catch (const Error& failure) {
    return {Status::fail, {failure.what()}, {"# " + failure.remedy()}};
  } catch (const std::exception& failure) {
    return {Status::fail, {failure.what()}, {"gpurun doctor --verbose"}};
  }
}

}  // namespace

HeldSignals::HeldSignals() { mask_stop_signals(SIG_BLOCK); }
HeldSignals::~HeldSignals() { mask_stop_signals(SIG_UNBLOCK); }

IsolatedCheck::IsolatedCheck(const std::function<Finding()>& check, std::chrono::seconds time_limit)
    : time_limit_(time_limit),
      deadline_(std::chrono::steady_clock::now() + time_limit),
      answer_(memfd_create("finding", MFD_CLOEXEC)),
      child_(answer_.get() < 0 ? -1 : fork()) {
  if (child_ < 0) {
    throw Error(fmt::format("cannot start a check: {}", std::strerror(errno)), "See `ulimit -u` and `ulimit -n`.");
  }
  if (child_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Whatever a driver prints must not spoil the report.
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const auto bytes = nlohmann::json::to_msgpack(caught(check));
  _exit(write(answer_.get(), bytes.data(), bytes.size()) == std::ssize(bytes) ? 0 : 1);
}

Finding IsolatedCheck::finish() {
  const std::string kernel_log = "sudo dmesg | tail -n 30  # a faulty driver or device shows here";
  int status = 0;
  while (waitpid(child_, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline_ || is_told_to_stop()) {
      // Not waited for: a process that is stuck in a driver does not die.
      kill(child_, SIGKILL);
      return {Status::fail, {fmt::format("the check did not end within {} s", time_limit_.count())}, {kernel_log}};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  std::string bytes(std::max<off_t>(0, lseek(answer_.get(), 0, SEEK_END)), '\0');
  if (status == 0 && pread(answer_.get(), bytes.data(), bytes.size(), 0) > 0)
    return nlohmann::json::from_msgpack(bytes);
  const std::string how = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "no answer";
  return {Status::fail, {"the check crashed: " + how}, {kernel_log}};
}

}  // namespace gpurun::doctor
