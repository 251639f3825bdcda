// open-transport [--global] [--handle-stop] [--thread] [--profile] WAY...
// Loads the transport component anew for each WAY, as Open MPI does, and prints `WAY returned CODE`.
#include <dlfcn.h>
#include <sys/time.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

namespace {

volatile std::sig_atomic_t stop_signal = 0;
volatile std::sig_atomic_t samples = 0;

void note_stop(int number) { stop_signal = number; }

void start_profiler() {
  std::signal(SIGALRM, [](int) { samples = samples + 1; });
  const itimerval every_millisecond{.it_interval = {0, 1000}, .it_value = {0, 1000}};
  setitimer(ITIMER_REAL, &every_millisecond, nullptr);
}

auto open_descriptors() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

int use_component(const std::string& way, int scope) {
  void* component = dlopen(COMPONENT, RTLD_NOW | scope);
  if (component == nullptr) {
    std::fprintf(stderr, "%s\n", dlerror());
    std::exit(2);
  }
  const int code = reinterpret_cast<int (*)(const char*)>(dlsym(component, "use_transport"))(way.c_str());
  dlclose(component);
  return code;
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string> words(argv + 1, argv + argc);
  const auto option = [&](const char* name) { return std::erase(words, name) > 0; };
  const int scope = option("--global") ? RTLD_GLOBAL : RTLD_LOCAL;
  const bool in_thread = option("--thread");
  if (option("--profile")) start_profiler();
  if (option("--handle-stop")) {
    for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGQUIT}) std::signal(number, note_stop);
  }

  const auto descriptors = open_descriptors();
  const auto start = std::chrono::steady_clock::now();
  bool failed = false;
  for (const std::string& way : words) {
    int code = 0;
    const auto use = [&] { code = use_component(way, scope); };
    in_thread ? std::thread(use).join() : use();
    dprintf(1, "%s returned %d\n", way.c_str(), code);
    failed |= code != 0;
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  dprintf(1, "seconds=%f leaked=%td samples=%d stop=%d handler=%d\n", time.count(), open_descriptors() - descriptors,
          samples, stop_signal, static_cast<int>(std::signal(SIGTERM, SIG_DFL) == note_stop));
  return failed ? 1 : 0;
}
