#include "torch/distributed/teams.h"

#include <sys/utsname.h>

#include <cstdlib>
#include <map>
#include <mutex>

namespace samebits::bridge {
namespace {

struct KnownTeams {
  std::mutex mutex;
  std::map<std::pair<std::string, int>, Teams> by_group;
};

// Never destroyed: a reduction may run while the process exits.
KnownTeams& known_teams() {
  static auto* const instance = new KnownTeams;
  return *instance;
}

}  // namespace

std::int64_t machine_id() {
  utsname host{};
  uname(&host);
  const char* launcher = std::getenv("GROUP_RANK");  // torchrun's number for its node
  return static_cast<std::int64_t>(
      std::hash<std::string>()(c10::str(host.nodename, " ", launcher == nullptr ? "" : launcher)));
}

Teams teams_of(c10::ArrayRef<std::int64_t> machines) {
  const std::int64_t ranks = std::ssize(machines);
  Teams teams;
  for (std::int64_t first = 0, end = 0; first < ranks; first = end) {
    while (end < ranks && machines[end] == machines[first]) ++end;
    if (end - first == ranks) return {};
    for (const Node& team : nodes_covering(first, end)) teams.push_back(team);
  }
  return std::ssize(teams) == ranks ? Teams() : teams;
}

std::optional<Teams> remembered_teams(const std::string& group, int ranks) {
  const std::lock_guard lock(known_teams().mutex);
  const auto found = known_teams().by_group.find({group, ranks});
  if (found == known_teams().by_group.end()) return {};
  return found->second;
}

void remember_teams(const std::string& group, int ranks, Teams teams) {
  const std::lock_guard lock(known_teams().mutex);
  known_teams().by_group[{group, ranks}] = std::move(teams);
}

void forget_teams() {
  const std::lock_guard lock(known_teams().mutex);
  known_teams().by_group.clear();
}

}  // namespace samebits::bridge
