// From an element's number to its address, without the GPU's slow integer division.
#pragma once

#include <algorithm>
#include <numeric>

#include "cuda/launch.h"

namespace samebits::cuda {

// Divides numbers below 2^63 by multiplying (Granlund and Montgomery, 1994).
class Divider {
 public:
  Divider() = default;
  // A divisor of zero counts as one: it belongs to an empty range, where nothing is divided.
  explicit Divider(int64_t divisor) : divisor_(divisor > 0 ? divisor : 1) {
    const auto d = static_cast<uint64_t>(divisor_);
    while (uint64_t{1} << shift_ < d) ++shift_;
    const __uint128_t excess = (uint64_t{1} << shift_) - d;
    multiplier_ = static_cast<uint64_t>((excess << 64) / d) + 1;
  }

  SAMEBITS_INLINE int64_t divisor() const { return divisor_; }

  // Replaces `n` with the quotient, and returns the remainder.
  SAMEBITS_DEVICE int64_t take(int64_t& n) const {
    const auto number = static_cast<uint64_t>(n);
    const auto quotient =
        static_cast<int64_t>((__umul64hi(number, multiplier_) + number) >> shift_);
    const int64_t remainder = n - quotient * divisor_;
    n = quotient;
    return remainder;
  }

 private:
  int64_t divisor_ = 1;
  uint64_t multiplier_ = 1;
  int shift_ = 0;
};

// Layout::offset for the device.
class Offsets {
 public:
  Offsets() = default;
  explicit Offsets(const Layout& given) {
    const Layout layout = given.merged();
    rank_ = layout.rank;
    for (int d = 0; d < rank_; ++d) {
      sizes_[d] = Divider(layout[d].size);
      strides_[d] = layout[d].stride;
    }
  }

  SAMEBITS_DEVICE int64_t operator()(int64_t element) const {
    int64_t offset = 0;
#pragma unroll 1
    for (int d = rank_ - 1; d > 0; --d) offset += sizes_[d].take(element) * strides_[d];
    return offset + element * strides_[0];
  }

 private:
  int rank_ = 1;
  Divider sizes_[kMaxRank];
  int64_t strides_[kMaxRank] = {};
};

// A layout's dimensions, from the largest stride to the smallest.
struct MemoryOrder {
  explicit MemoryOrder(const Layout& layout) {
    std::iota(dims, dims + kMaxRank, 0);
    for (int end = 1; end < layout.rank; ++end) {
      for (int d = end; d > 0 && layout[dims[d - 1]].stride < layout[dims[d]].stride; --d) {
        std::swap(dims[d - 1], dims[d]);
      }
    }
  }

  int dims[kMaxRank];
};

}  // namespace samebits::cuda
