#include "torch/session/summary.h"

#include <algorithm>

#include "torch/session/verdict.h"

namespace samebits::bridge {
namespace {

// The reasons stop at the first that ends beyond this.
constexpr std::size_t kReasonsWidth = 120;

// Findings with one reason, at one line.
struct Group {
  Finding first;
  int size = 1;
};

std::vector<Group> worst_first(const std::vector<Finding>& findings) {
  std::vector<Group> groups;
  for (const Finding& finding : findings) {
    const auto group = std::ranges::find_if(groups, [&](const Group& known) {
      return known.first.level == finding.level && known.first.reason == finding.reason &&
             known.first.location == finding.location;
    });
    if (group == groups.end()) {
      groups.push_back({finding});
    } else {
      ++group->size;
    }
  }
  std::ranges::stable_sort(groups, std::greater(), [](const Group& g) { return g.first.level; });
  return groups;
}

std::string reasons(const std::vector<Finding>& findings) {
  std::string text;
  std::size_t left = findings.size();
  for (Group& group : worst_first(findings)) {
    if (text.size() > kReasonsWidth) break;
    if (group.size > 1) group.first.op += " (like " + std::to_string(group.size - 1) + " more)";
    text += (text.empty() ? "" : "; ") + describe(group.first);
    left -= group.size;
  }
  return left == 0 ? text : text + "; and " + std::to_string(left) + " more in samebits.status()";
}

}  // namespace

std::string warning(const Finding& suspicion) {
  return "samebits: warning: " + printable(describe(suspicion));
}

std::string summary(const Status& status, const std::string& seed_origin,
                    const std::string& weights) {
  std::string line = std::string("samebits: ") + to_string(status.verdict);
  line += " | seed " + std::to_string(status.seed) + " (" + printable(seed_origin) + ')';
  line += " | numerics " + std::to_string(status.numerics);
  line += weights.empty() ? " | no optimizer step" : " | weights " + weights;
  return status.findings.empty() ? line : line + " | because " + reasons(status.findings);
}

}  // namespace samebits::bridge
