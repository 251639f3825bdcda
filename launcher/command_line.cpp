#include "command_line.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "config/spelling.hpp"
#include "config/table.hpp"

namespace gpurun {
namespace {

constexpr int most_ranks = 16'777'216;

struct Usage {
  Subcommand subcommand;
  std::string_view name, arguments, summary;
};

constexpr Usage usages[] = {
    {Subcommand::none, "", "[options] [-n N] [--] app [args]", "Start ranks, each on its GPU, cores and memory"},
    {Subcommand::exec, "exec", "[options] [--] app [args]", "Bind this rank of another launcher; become app"},
    {Subcommand::env, "env", "[options] [app]", "Print this rank's variables, for eval"},
    {Subcommand::plan, "plan", "[options] [-n N] [app]", "Show the placement and start nothing"},
    {Subcommand::config, "config", "[options] [app]", "Show every setting and where it comes from"},
    {Subcommand::doctor, "doctor", "[options] [app]", "Check this machine, and the MPI that app loads"},
};

std::string invocation(const Usage& usage) {
  return usage.name.empty() ? "gpurun" : fmt::format("gpurun {}", usage.name);
}

int rank_count(std::string_view flag, const std::string& text) {
  const auto count = parse_number<int>(config::trimmed(text));
  if (count && *count >= 1 && *count <= most_ranks) return *count;
  throw Error(fmt::format("{} cannot be {}", flag, config::shown(text)),
              fmt::format("Give a number of ranks from 1 to {}.", most_ranks));
}

class Parser {
 public:
  Parser(const Usage& usage, CommandLine& line) : usage_(usage), line_(line) {
    app_.set_help_flag();
    app_.option_defaults()->group("For one run");
    add_run_options();
    add_flag("--json", "Print JSON", [this](auto&) { line_.options.json = true; },
             {Subcommand::plan, Subcommand::config, Subcommand::doctor});
    add_value("--svg", "FILE", "Draw the placement", into(line_.options.svg), {Subcommand::plan});
    add_flag("-q,--quiet", "Hide warnings", [this](auto&) { line_.level = log::Level::quiet; });
    add_flag("-v,--verbose", "Explain each decision", [this](auto&) { line_.level = log::Level::verbose; });
    add_flag("-h,--help", "Print this help", [this](auto&) { line_.answer = help(); });
    add_flag("--version", "Print the version", [this](auto&) { line_.answer = "gpurun " GPURUN_VERSION "\n"; });
    app_.option_defaults()->group("Settings");
    for (const auto& setting : config::table()) add_setting(setting);
  }

  /// CLI11 gets one option at a time: that keeps their order, and keeps it away from the program's words.
  void parse(std::span<const std::string> words) {
    while (!words.empty() && words.front().starts_with('-') && words.front() != "--") {
      words = words.subspan(parse_option(words));
    }
    if (!words.empty() && words.front() == "--") words = words.subspan(1);
    line_.options.command.assign(words.begin(), words.end());
  }

 private:
  using Store = std::function<void(const std::string&)>;
  using Subcommands = std::initializer_list<Subcommand>;

  static Store into(std::optional<std::string>& field) {
    return [&field](const std::string& text) { field = text; };
  }

  [[nodiscard]] bool applies(Subcommands only) const {
    return only.size() == 0 || std::ranges::find(only, usage_.subcommand) != only.end();
  }

  void add_value(const std::string& names, const std::string& placeholder, const std::string& summary,
                 const Store& store, Subcommands only = {}) {
    if (applies(only)) app_.add_option_function<std::string>(names, store, summary)->type_name(placeholder);
  }

  /// `store` gets the text after `=`, or "true".
  void add_flag(const std::string& names, const std::string& summary, const Store& store, Subcommands only = {},
                bool takes_value = false) {
    if (applies(only)) app_.add_flag(names, summary)->disable_flag_override(!takes_value)->each(store);
  }

  void add_run_options() {
    Options& options = line_.options;
    const Subcommands counting = {Subcommand::none, Subcommand::plan};
    add_value(
        "-n,--np", "N", "The number of ranks; also -np", [&](auto& text) { options.ranks = rank_count("-n", text); },
        counting);
    add_value(
        "--ranks-per-node", "N", "The number of ranks on each node",
        [&](auto& text) { options.ranks_per_node = rank_count("--ranks-per-node", text); }, counting);
    add_value("-H,--host", "A[:N],B", "The hosts to run on, and their ranks",
              [&](auto& text) { options.hosts = options.hosts ? *options.hosts + "," + text : text; },
              {Subcommand::none});
    add_value("--hostfile", "FILE", "The same, from a file", into(options.hostfile), {Subcommand::none});
    add_value("--cpus", "LIST", "Use only these CPUs", into(options.cpus));
    add_value("--gpus", "LIST", "Use only these GPUs: indexes, UUIDs or PCI ids", into(options.gpus));
    add_value("--topology", "FILE.xml", "Plan for the machine in this hwloc file", into(options.topology));
    add_value("--config", "FILE", "Read settings from this file too", into(options.config));
    add_value("--profile", "NAME", "Apply this profile", into(options.profile));
    add_value("-x", "NAME[=VALUE]", "A variable for every rank", [&](auto& text) { options.exports.push_back(text); });
    add_flag("--dry-run", "Print the launcher's command line and stop", [&](auto&) { options.dry_run = true; },
             {Subcommand::none});
    add_flag(
        "--report", "Afterwards show GPUs, bytes and retries; --report=FILE.json saves them",
        [&](auto& text) { options.report = text == "true" ? "" : text; }, {Subcommand::none, Subcommand::exec}, true);
  }

  void add_setting(const config::Setting& setting) {
    if (setting.flag.empty()) return;
    const std::string flag(setting.flag);
    const std::string summary =
        flag.starts_with("--no-") ? "Do not " + config::lower_case(setting.summary) : std::string(setting.summary);
    const Store store = [this, &setting](const std::string& text) {
      line_.options.settings.emplace_back(setting.key, text);
    };
    if (setting.flag_means.empty()) return add_value(flag, setting.type.placeholder(), summary, store);
    // `--no-preload=false` would be a riddle.
    add_flag(
        flag, summary,
        [store, &setting](auto& text) { store(text == "true" ? std::string(setting.flag_means) : text); }, {},
        !flag.starts_with("--no-"));
  }

  /// Returns the number of words that it took.
  size_t parse_option(std::span<const std::string> words) {
    std::string word = words.front();
    // mpirun's spellings: -np, -host, -hostfile.
    if (word.size() > 2 && app_.get_option_no_throw("-" + word) != nullptr) word.insert(0, "-");
    const bool is_long = word.starts_with("--");
    const std::string name = word.substr(0, is_long ? word.find('=') : 2);
    const CLI::Option* option = app_.get_option_no_throw(name);
    const bool takes_value = option != nullptr && option->get_items_expected_min() > 0;
    if (option == nullptr || (!is_long && !takes_value && word != name)) throw unknown(is_long ? name : word);

    std::vector<std::string> reversed{word};
    const bool value_follows = takes_value && word == name;
    if (value_follows && words.size() > 1) reversed = {words[1], word};
    if (takes_value && word == name + "=") reversed = {"", name};
    try {
      app_.parse(reversed);
    } catch (const CLI::ParseError&) {
      throw Error(takes_value ? fmt::format("{} needs a value: {}", name, option->get_type_name())
                              : fmt::format("{} takes no value", name),
                  fmt::format("See `{} --help`.", invocation(usage_)));
    }
    return value_follows ? 2 : 1;
  }

  [[nodiscard]] Error unknown(const std::string& flag) const {
    std::vector<std::string> flags;
    for (const auto* option : app_.get_options()) flags.push_back(option->get_name());
    const std::string nearest = config::nearest(flag, flags);
    const bool is_typo = flag.size() > 3 && config::edit_distance(flag, nearest) <= 2;
    const std::string hint = is_typo               ? fmt::format("Did you mean {}? ", nearest)
                             : usage_.name.empty() ? "Give the launcher's own options with --launcher-arg. "
                                                   : "";
    return {fmt::format("{} has no option {}", invocation(usage_), config::shown(flag)),
            fmt::format("{}See `{} --help`.", hint, invocation(usage_))};
  }

  [[nodiscard]] std::string help() const {
    std::string text = "Usage:\n";
    for (const auto& usage : usages) {
      if (!usage_.name.empty() && &usage != &usage_) continue;
      text += fmt::format("  {} {}\n      {}\n", invocation(usage), usage.arguments, usage.summary);
    }
    CLI::Formatter formatter;
    formatter.column_width(30);
    return text + formatter.make_groups(&app_, CLI::AppFormatMode::Normal);
  }

  const Usage& usage_;
  CommandLine& line_;
  CLI::App app_;
};

}  // namespace

CommandLine parse_command_line(std::span<const std::string> words) {
  const Usage* usage = usages;
  for (const auto& candidate : std::span(usages).subspan(1)) {
    if (!words.empty() && words.front() == candidate.name) usage = &candidate;
  }
  CommandLine line{.subcommand = usage->subcommand};
  Parser(*usage, line).parse(words.subspan(usage == usages ? 0 : 1));

  const bool needs_program = line.subcommand == Subcommand::none || line.subcommand == Subcommand::exec;
  if (needs_program && line.options.command.empty() && !line.answer) {
    throw Error("no program is named",
                fmt::format("Usage: {} {}. See `gpurun --help`.", invocation(*usage), usage->arguments));
  }
  return line;
}

}  // namespace gpurun
