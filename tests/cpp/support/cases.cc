#include "cases.h"

#include <cstdlib>

namespace samebits::test {

std::span<const Family> families() {
  static const std::vector<Family> all = [] {
    std::vector<Family> joined;
    for (const std::vector<Family>& group :
         {pointwise_families(), reduction_families(), matrix_families(), window_families(),
          sequence_families(), normalization_families()}) {
      joined.insert(joined.end(), group.begin(), group.end());
    }
    return joined;
  }();
  return all;
}

int scaled(int cases) {
  const char* percent = std::getenv("SAMEBITS_TEST_PERCENT");
  return percent == nullptr ? cases : static_cast<int>(ceil_div(cases * std::stoll(percent), 100));
}

}  // namespace samebits::test
