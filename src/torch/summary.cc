#include "torch/summary.h"

#include "torch/verdict.h"

namespace samebits::bridge {

std::string summary(const Status& status, const std::string& seed_origin,
                    const std::string& weights) {
  std::string line = std::string("samebits: ") + to_string(status.verdict);
  line += " | seed " + std::to_string(status.seed) + " (" + printable(seed_origin) + ')';
  line += " | numerics " + std::to_string(status.numerics);
  line += weights.empty() ? " | no optimizer step" : " | weights " + weights;
  const char* separator = " | because ";
  for (const Finding& finding : status.findings) {
    line += separator + describe(finding);
    separator = "; ";
  }
  return line;
}

}  // namespace samebits::bridge
