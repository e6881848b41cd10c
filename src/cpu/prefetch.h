// Software prefetching around the GEMM microkernel. Memory that it will soon need is queued here,
// and each call of the microkernel fetches a small share.
#pragma once

#include "cpu/simd.h"

namespace samebits::cpu {

// Rows of adjacent bytes. It is only ever prefetched, so it need not be exact.
struct Region {
  template <class S>
  static Region of(const S* corner, int64_t stride, int64_t rows, int64_t columns) {
    constexpr int64_t kBytes = sizeof(S);
    return {reinterpret_cast<const char*>(corner), stride * kBytes, rows, columns * kBytes};
  }

  const char* corner = nullptr;
  int64_t stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

class PrefetchQueue {
 public:
  // A tile fetches `rows` runs of `width` bytes.
  PrefetchQueue(int64_t rows, int64_t width) : rows_(rows), width_(width) {}

  void add(const Region& region) {
    if (region.rows > 0 && region.columns > 0) regions_[count_++] = region;
  }

  bool empty() const { return current_ == count_; }

  // The next tile's share, if any is left.
  PrefetchHint take() {
    if (empty()) return {};
    const Region& region = regions_[current_];
    const PrefetchHint share{region.corner + row_ * region.stride + column_, region.stride};
    column_ += width_;
    if (column_ < region.columns) return share;
    column_ = 0;
    row_ += rows_;
    if (row_ < region.rows) return share;
    row_ = 0;
    ++current_;
    return share;
  }

 private:
  int64_t rows_, width_;
  Region regions_[3];  // at most an operand, the results and the totals
  int count_ = 0;
  int current_ = 0;
  int64_t row_ = 0;
  int64_t column_ = 0;
};

// Fetches a region into the L2 cache, in equal shares over a number of steps.
class PacedPrefetch {
 public:
  PacedPrefetch(const Region& region, int64_t steps)
      : share_(lesser(ceil_div(region.rows * ceil_div(region.columns, kLine), steps), kMostLines)) {
    lines_.add(region);
  }

  void step() {
    for (int64_t i = 0; i < share_ && !lines_.empty(); ++i) {
      __builtin_prefetch(lines_.take().run, 0, 2);
    }
  }

 private:
  static constexpr int64_t kLine = kLineElements<char>;
  static constexpr int64_t kMostLines = 32;  // more at once would stall

  PrefetchQueue lines_{1, kLine};
  int64_t share_;
};

}  // namespace samebits::cpu
