// Prints one line of JSON: what the kernel says of this process's CPUs and memory, and which GPUs CUDA shows it.
// Usage: where [cuda]

#include <dlfcn.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

void add(std::string& list, const std::string& item) { list += (list.empty() ? "" : ", ") + item; }

std::string cpus() {
  cpu_set_t set;
  sched_getaffinity(0, sizeof set, &set);
  std::string list;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) add(list, std::to_string(cpu));
  }
  return list;
}

std::string memory_policy() {
  constexpr int most_nodes = 1024;
  std::array<unsigned long, most_nodes / 64> mask{};
  int mode = 0;
  if (syscall(SYS_get_mempolicy, &mode, mask.data(), most_nodes + 1, nullptr, 0) != 0) return R"("policy": null)";
  std::string nodes;
  for (int node = 0; node < most_nodes; ++node) {
    if ((mask.at(node / 64) >> node % 64 & 1) != 0) add(nodes, std::to_string(node));
  }
  const std::array names{"default", "preferred", "bind", "interleave", "local", "preferred"};
  return std::string(R"("policy": ")") + names.at(mode) + R"(", "numa": [)" + nodes + "]";
}

std::string gpus() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr || reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"))(0) != 0) return "";
  const auto get = reinterpret_cast<int (*)(int*, int)>(dlsym(driver, "cuDeviceGet"));
  const auto bus_id = reinterpret_cast<int (*)(char*, int, int)>(dlsym(driver, "cuDeviceGetPCIBusId"));
  std::string list;
  std::array<char, 32> id{};
  for (int ordinal = 0, device = 0; get(&device, ordinal) == 0 && bus_id(id.data(), id.size(), device) == 0;
       ++ordinal) {
    add(list, std::string("\"") + id.data() + '"');
  }
  return list;
}

const char* number(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "null";
}

}  // namespace

int main(int argc, char** /*argv*/) {
  const std::string visible = argc > 1 ? gpus() : "";
  std::printf("{\"local_rank\": %s, \"device\": %s, \"threads\": %s, \"cpus\": [%s], %s, \"gpus\": [%s]}\n",
              number("GPURUN_LOCAL_RANK"), number("GPURUN_DEVICE"), number("OMP_NUM_THREADS"), cpus().c_str(),
              memory_policy().c_str(), visible.c_str());
}
