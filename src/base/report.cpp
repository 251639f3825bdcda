#include "base/report.hpp"

#include <cstdio>

#include "base/environment.hpp"
#include "base/variables.hpp"

namespace gpurun::report {

void record(std::string_view key, std::string_view value) {
  const auto path = variable(variables::report_file);
  std::FILE* file = path ? std::fopen(path->c_str(), "ae") : nullptr;
  if (file == nullptr) return;
  const std::string line = std::string(key).append(" ").append(value).append("\n");
  std::fwrite(line.data(), 1, line.size(), file);
  std::fclose(file);
}

}  // namespace gpurun::report
