#include "run/input.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <tuple>

namespace gpurun {
namespace {

bool is_at_end(int descriptor) {
  struct stat input {};
  struct stat null {};
  if (fstat(descriptor, &input) != 0 || stat("/dev/null", &null) != 0) return true;
  if (S_ISCHR(input.st_mode)) return input.st_rdev == null.st_rdev;
  pollfd state{descriptor, POLLIN, 0};
  return poll(&state, 1, 0) > 0 && state.revents == POLLHUP;
}

}  // namespace

Input::Input(bool around_launcher, bool spans_nodes, bool is_wanted) {
  if (!is_wanted) {
    source_ = Descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC));
  } else if (isatty(STDIN_FILENO) != 0) {
    std::tie(source_, copy_target_) = make_pipe();
    fcntl(copy_target_.get(), F_SETFL, O_NONBLOCK);
  } else {
    source_ = Descriptor(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
  }
  if (!around_launcher) return;
  if (is_at_end(source_.get())) {
    handoff_ = "null";
  } else if (!spans_nodes) {
    handoff_ = std::to_string(source_.get());
  }
  if (!handoff_.empty()) std::tie(silent_, silent_writer_) = make_pipe();
}

void Input::connect() const {
  dup2(silent_ ? silent_.get() : source_.get(), STDIN_FILENO);
  if (silent_ && handoff_ != "null") fcntl(source_.get(), F_SETFD, 0);
}

pollfd Input::awaited() const {
  if (!unsent_.empty()) return {copy_target_.get(), POLLOUT, 0};
  const pid_t foreground = copy_target_ ? tcgetpgrp(STDIN_FILENO) : 0;
  return {foreground == getpgrp() || foreground < 0 ? STDIN_FILENO : -1, POLLIN, 0};
}

void Input::copy() {
  if (unsent_.empty()) {
    std::array<char, 4096> block;
    const ssize_t size = read(STDIN_FILENO, block.data(), block.size());
    if (size > 0) unsent_.assign(block.data(), size);
    if (size == 0 || (size < 0 && errno != EAGAIN && awaited().fd >= 0)) copy_target_ = {};
  }
  const ssize_t sent = write(copy_target_.get(), unsent_.data(), unsent_.size());
  if (sent > 0) unsent_.erase(0, sent);
}

}  // namespace gpurun
