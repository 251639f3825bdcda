#include "doctor/answers.hpp"

#include <fmt/format.h>

#include <csignal>
#include <cstring>

#include "base/log.hpp"
#include "base/text.hpp"
#include "doctor/probe/protocol.hpp"
#include "self.hpp"

namespace gpurun::doctor {

std::filesystem::path helper_file(std::string_view name) {
  std::filesystem::path file;
  for (const char* folder : {"doctor/probe", GPURUN_LIBDIR_FROM_BINDIR "/gpurun"}) {
    file = (own_executable().parent_path() / folder / name).lexically_normal();
    if (std::filesystem::exists(file)) return file;
  }
  throw Error(file.string() + " is missing", "Build and install all of gpurun, with the headers of this MPI present.");
}

Answers::Answers(Captured captured) : captured_(std::move(captured)) {
  for (const std::string& line : split(captured_.output, "\r\n")) {
    // A launcher may put a label before a line.
    const std::size_t mark = line.find(protocol::mark);
    if (mark == std::string::npos) {
      if (line.find_first_not_of("-=* \t") != std::string::npos) other_lines_.push_back(line);
      continue;
    }
    const std::string answer = line.substr(mark + protocol::mark.size());
    const std::size_t equals = answer.find('=');
    pairs_.emplace_back(answer.substr(0, equals), answer.substr(equals + 1));
  }
}

std::vector<std::string> Answers::all(std::string_view key) const {
  std::vector<std::string> values;
  for (const auto& [name, value] : pairs_) {
    if (name == key) values.push_back(value);
  }
  return values;
}

std::optional<std::string> Answers::operator[](std::string_view key) const {
  const auto values = all(key);
  return values.empty() ? std::nullopt : std::optional(values.back());
}

std::string Answers::chatter() const {
  constexpr std::size_t longest = 400;
  const std::string text = fmt::to_string(fmt::join(split(fmt::to_string(fmt::join(other_lines_, " "))), " "));
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

std::string Answers::failure() const {
  if (const auto error = (*this)["error"]) return *error;
  // The first rank to die is the cause, and the other follows.
  const auto signals = all("signal");
  const int signal = signals.empty() ? 0 : parse_number<int>(signals.front()).value_or(0);
  if (captured_.timed_out || signal == SIGALRM) return "no answer within the time limit";
  if (signal != 0) return fmt::format("crash ({})", strsignal(signal));
  return fmt::format("exit status {}", captured_.status);
}

Answers run_command(const std::vector<std::string>& words, const Environment& environment) {
  Captured captured =
      capture(words, protocol::start_limit + protocol::call_limit + std::chrono::seconds(5), environment);
  log::explain(fmt::format("ran {}\n{}", shell_line(words), captured.output));
  return Answers(std::move(captured));
}

Answers run_probe(std::vector<std::string> arguments, const Environment& environment) {
  arguments.insert(arguments.begin(), helper_file("gpurun-probe"));
  return run_command(arguments, environment);
}

}  // namespace gpurun::doctor
