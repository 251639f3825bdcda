#include "hosts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <queue>
#include <unordered_map>

#include "base/bounded_read.hpp"
#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/host_name.hpp"
#include "base/text.hpp"
#include "config/spelling.hpp"

namespace gpurun {
namespace {

constexpr size_t largest_hostfile = 16 << 20;
constexpr int most_slots = 65536;

/// Collects hosts in order, adding up those that are named again.
class HostReader {
 public:
  /// `text` holds one host or several, as in `a slots=2`, `a:2,b` or `a b`. `place` says where it stands.
  void read(std::string_view text, const std::string& place) {
    place_ = place;
    std::vector<Host> named;
    const auto words = split(text, " \t,=");
    for (size_t at = 0; at < words.size(); ++at) {
      const std::string key = config::lower_case(words[at]);
      const bool is_limit = key == "max_slots" || key == "max-slots";
      if (is_limit || key == "slots" || key == "cpu" || key == "count") {
        if (named.empty()) fail(fmt::format("{} has no host before it", key));
        (is_limit ? named.back().max_slots : named.back().slots) = number(++at < words.size() ? words[at] : "");
      } else if (contains(text, words[at] + "=")) {
        fail(fmt::format("{} is not known", config::shown(words[at] + "=")));
      } else {
        named.push_back(host(words[at]));
      }
    }
    for (auto& entry : named) add(std::move(entry));
  }

  std::vector<Host> finish(const std::string& place) {
    place_ = place;
    if (hosts_.empty()) fail("it names no host");
    // In a list that counts by repeating, a host that is named once has one slot.
    for (auto& entry : hosts_) {
      if (repeats_ && !entry.slots) entry.slots = 1;
    }
    return std::move(hosts_);
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    throw Error(fmt::format("{}: {}", place_, cause), "Write each host as NAME, NAME:RANKS or NAME slots=RANKS.");
  }

  [[nodiscard]] int number(std::string_view text) const {
    const auto count = parse_number<int>(text);
    if (count && *count >= 0 && *count <= most_slots) return *count;
    fail(fmt::format("{} is not a number of ranks from 0 to {}", config::shown(text), most_slots));
  }

  [[nodiscard]] Host host(std::string_view word) const {
    const size_t colon = word.find(':');
    Host entry{std::string(word.substr(0, colon))};
    // Launchers hand the name to ssh and to a shell. A bare number is more likely a count that lost its colon.
    const auto plain = [](unsigned char c) {
      return c < 128 && (std::isalnum(c) != 0 || (c != 0 && std::strchr(".-_@", c)));
    };
    if (entry.name.empty() || entry.name.size() > 255 || entry.name.starts_with('-') ||
        !std::ranges::all_of(entry.name, plain) || parse_number<long>(entry.name)) {
      fail(fmt::format("{} is not a host name", config::shown(word)));
    }
    if (colon != std::string_view::npos) entry.slots = number(word.substr(colon + 1));
    return entry;
  }

  void add(Host entry) {
    if (!entry.slots) entry.slots = entry.max_slots;
    if (entry.max_slots && entry.slots > entry.max_slots) fail("slots is larger than max_slots");
    const auto [place, is_new] = places_.emplace(config::lower_case(entry.name), hosts_.size());
    if (is_new) return hosts_.push_back(std::move(entry));
    Host& first = hosts_[place->second];
    first.slots = number(std::to_string(first.slots.value_or(1) + entry.slots.value_or(1)));
    first.max_slots =
        first.max_slots && entry.max_slots ? std::optional(*first.max_slots + *entry.max_slots) : std::nullopt;
    repeats_ = true;
  }

  std::string place_;
  std::vector<Host> hosts_;
  std::unordered_map<std::string, size_t> places_;
  bool repeats_ = false;
};

}  // namespace

std::vector<Host> parse_hosts(std::string_view list) {
  HostReader reader;
  for (const auto& line : split(list, "\r\n")) reader.read(line, "--host");
  return reader.finish("--host");
}

std::vector<Host> read_hostfile(const std::string& path) {
  const auto content = read_bounded(path, largest_hostfile);
  if (!content) {
    throw Error(fmt::format("cannot read the host file {}: {}", shell_quote(path), std::strerror(errno)),
                "Check the path.");
  }
  if (content->size() > largest_hostfile || content->find('\0') != std::string::npos) {
    throw Error(fmt::format("the host file {} is not plain text of at most 16 MiB", shell_quote(path)),
                "Check the path, and save the file as UTF-8.");
  }

  std::string_view rest = *content;
  if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
  HostReader reader;
  for (int number = 1; !rest.empty(); ++number) {
    const auto line = rest.substr(0, rest.find_first_of("\r\n"));
    reader.read(line.substr(0, line.find('#')), fmt::format("{}:{}", path, number));
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(rest.size(), 1));
  }
  return reader.finish(path);
}

std::vector<Host> share_out(std::vector<Host> hosts, int ranks) {
  const bool any_open = std::ranges::any_of(hosts, [](const Host& host) { return !host.slots; });
  std::vector<int> counts;
  std::vector<size_t> takers;
  int left = ranks;
  for (const auto& host : hosts) {
    if (any_open ? !host.slots : host.slots > 0) takers.push_back(counts.size());
    counts.push_back(std::min(left, host.slots.value_or(0)));
    left -= counts.back();
  }
  while (left > 0) {
    std::erase_if(takers, [&](size_t at) { return hosts[at].max_slots == counts[at]; });
    if (takers.empty()) {
      throw Error(fmt::format("the hosts take at most {} ranks, not {}", ranks - left, ranks),
                  "Ask for fewer ranks, or give more hosts or slots.");
    }
    for (size_t turn = 0; turn < takers.size() && left > 0; ++turn, --left) ++counts[takers[turn]];
  }
  for (size_t at = 0; at < hosts.size(); ++at) hosts[at].slots = counts[at];
  std::erase_if(hosts, [](const Host& host) { return host.slots == 0; });
  return hosts;
}

std::vector<int> in_proportion(std::span<const int> capacities, int ranks) {
  std::vector<int> counts(capacities.size());
  // Each rank goes where the load, with it, is least; among equals, to the host with the fewest, then the first.
  using Offer = std::tuple<double, int, size_t>;
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
  const auto offer = [&](size_t at) { offers.emplace((counts[at] + 1.0) / capacities[at], counts[at], at); };
  for (size_t at = 0; at < capacities.size(); ++at) {
    if (capacities[at] > 0) offer(at);
  }
  for (; ranks > 0 && !offers.empty(); --ranks) {
    const size_t at = std::get<2>(offers.top());
    offers.pop();
    ++counts[at];
    offer(at);
  }
  return counts;
}

std::string host_list(std::span<const Host> hosts) {
  std::string list;
  for (const auto& host : hosts)
    list += fmt::format("{}{}:{}", list.empty() ? "" : ",", host.name, host.slots.value_or(1));
  return list;
}

bool is_this_host(std::string_view name) {
  const std::string own = host_name();
  return name == "localhost" || name == "127.0.0.1" || name == own || name == own.substr(0, own.find('.'));
}

}  // namespace gpurun
