#include "backends/backend.hpp"

#include <algorithm>

#include "self.hpp"

namespace gpurun {

bool Job::has_option(std::string_view option) const {
  return std::ranges::any_of(extra_words, [&](const auto& word) { return word.starts_with(option); });
}

std::vector<std::string> launcher_command(const Backend& backend, Job& job, const Handoff& handoff) {
  std::vector<std::string> words{job.launcher};
  const std::vector<std::string> rank_command{own_executable(), "exec"};
  for (const auto& part : {backend.arguments(job), job.extra_words, rank_command, encode(handoff)}) {
    words.insert(words.end(), part.begin(), part.end());
  }
  return words;
}

}  // namespace gpurun
