#include "probe/job/processes.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include "base/environment.hpp"
#include "base/text.hpp"

namespace gpurun::probe {

bool Process::is_alive() const {
  const auto now = find_process(id);
  return now && now->start_time == start_time;
}

std::optional<Process> find_process(pid_t id) {
  // "ID (NAME) STATE PARENT ...", where the name may hold anything.
  const std::string stat = read_file("/proc/" + std::to_string(id) + "/stat");
  const size_t open = stat.find('(');
  const size_t close = stat.rfind(')');
  if (open == std::string::npos || close == std::string::npos) return std::nullopt;
  const auto fields = split(std::string_view(stat).substr(close + 1));
  constexpr size_t start_time_field = 19;
  if (fields.size() <= start_time_field || fields[0] == "Z") return std::nullopt;
  return Process{id, fields[start_time_field], stat.substr(open + 1, close - open - 1),
                 parse_number<pid_t>(fields[1]).value_or(0)};
}

std::vector<Process> ancestors() {
  std::vector<Process> chain;
  for (auto next = find_process(getppid()); next; next = find_process(next->parent)) chain.push_back(*next);
  return chain;
}

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

}  // namespace gpurun::probe
