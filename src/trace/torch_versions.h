// Another version of PyTorch may issue other ops for the same line.
#pragma once

#include <algorithm>

#include "trace/cause.h"

namespace samebits::trace {

// Without the build's suffix, such as +cpu. Empty if the run does not say.
inline std::string torch_version(const Settings& settings) {
  const auto found = settings.find("torch");
  return found == settings.end() ? "" : found->second.substr(0, found->second.find('+'));
}

// Adds the versions to a cause that could follow from them, if they differ.
inline void blame_torch_versions(Cause& cause, const std::string& first, const std::string& second,
                                 const Evidence& runs = {}) {
  constexpr std::string_view kMayFollow[] = {"kernel",    "sequence", "shape",
                                             "generator", "data",     "weights"};
  if (first == second || first.empty() || second.empty()) return;
  if (std::ranges::count(kMayFollow, cause.kind) == 0) return;
  cause.what += std::string(" The likely cause is that ") + runs.names[0] + " used PyTorch " +
                first + ", and " + runs.names[1] + ' ' + second + '.';
  cause.fix = "Give both runs the same PyTorch. If they still differ: " + cause.fix;
}

}  // namespace samebits::trace
