// A copy between two layouts as a list of runs, made once for many planes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace samebits::cpu {

struct Runs {
  // to[run.to + i * to_step] = from[run.from + i * from_step], for i below run.count.
  struct Run {
    int64_t from, to, count;
  };

  // Makes one run of those that continue each other.
  void join() {
    std::vector<Run> joined;
    for (const Run& run : list) {
      Run* last = joined.empty() ? nullptr : &joined.back();
      if (last != nullptr && run.from == last->from + last->count * from_step &&
          run.to == last->to + last->count * to_step) {
        last->count += run.count;
      } else {
        joined.push_back(run);
      }
    }
    list = std::move(joined);
  }

  // The lowest offset that is read, and one past the highest.
  std::pair<int64_t, int64_t> source_span() const {
    if (list.empty()) return {};
    const auto [low, high] = std::ranges::minmax(list, {}, &Run::from);
    return {low.from, high.from + high.count * from_step};
  }

  std::vector<Run> list;
  int64_t from_step = 1;
  int64_t to_step = 1;
};

}  // namespace samebits::cpu
