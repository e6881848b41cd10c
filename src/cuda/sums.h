// The two orders of addition in spec/sums.h, as threads and warps carry them out.
#pragma once

#include "cuda/launch.h"
#include "spec/map.h"
#include "spec/sums.h"

namespace samebits::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kWholeWarp = 0xffffffff;
static_assert(kWarp == kSumLanes);

// Adds the totals of chains (or of larger nodes) for kCount sums at once. The open group of 16
// stays in registers. The levels above it are touched rarely, and live in the caller's `upper`,
// which is in local memory: it needs a row for each factor of 16 in the number of totals.
template <class T, int kCount>
class ChainTotals {
 public:
  SAMEBITS_DEVICE explicit ChainTotals(T (*upper)[kCount]) : upper_(upper) {}

  // Leaves `chains` at zero, ready for the next.
  SAMEBITS_DEVICE void add(T (&chains)[kCount]) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      group_[i] += chains[i];
      chains[i] = 0;
    }
    if (++added_ % kGroup == 0) carry();
  }

  SAMEBITS_DEVICE void finish(T (&totals)[kCount]) {
    int level = 0;
#pragma unroll 1
    for (uint32_t nodes = added_ / kGroup; nodes > 0; nodes /= kGroup, ++level) {
      if (nodes % kGroup != 0) take_in(level);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) totals[i] = group_[i] + T(0);
  }

 private:
  static constexpr auto kGroup = static_cast<uint32_t>(kChainGroup);

  SAMEBITS_DEVICE void take_in(int level) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) group_[i] = upper_[level][i] + group_[i];
  }

  SAMEBITS_DEVICE void carry() {
    int level = 0;
#pragma unroll 1
    for (uint32_t nodes = added_ / kGroup;; nodes /= kGroup, ++level) {
      if (nodes % kGroup != 1) take_in(level);
      if (nodes % kGroup != 0) break;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      upper_[level][i] = group_[i];
      group_[i] = 0;
    }
  }

  T (*upper_)[kCount];
  T group_[kCount] = {};
  uint32_t added_ = 0;
};

template <class T>
struct Maximum {
  using Value = T;
  static constexpr T kIdentity = -kInfinity;
  static SAMEBITS_DEVICE T combine(T a, T b) { return spec::maximum(a, b); }
};

// The value of the lane whose number differs by `mask`.
template <class Value>
SAMEBITS_DEVICE Value exchange(Value value, int mask) {
  uint32_t words[sizeof(Value) / 4];
  std::memcpy(words, &value, sizeof(Value));
#pragma unroll
  for (uint32_t& word : words) word = __shfl_xor_sync(kWholeWarp, word, mask);
  std::memcpy(&value, words, sizeof(Value));
  return value;
}

// Folds each run of kLanes lanes by halves. All of them get the result, as `combine` commutes.
template <class Rule, int kLanes = kWarp>
SAMEBITS_DEVICE typename Rule::Value fold_lanes(typename Rule::Value lane) {
#pragma unroll
  for (int half = kLanes / 2; half > 0; half /= 2) lane = Rule::combine(lane, exchange(lane, half));
  return lane;
}

// Calls use(i, read(i)) for i = first, first + step, ... below `end`, with kAhead reads in flight.
template <int kAhead, class Index, class Read, class Use>
SAMEBITS_DEVICE void read_ahead(Index first, Index end, Index step, const Read& read,
                                const Use& use) {
#pragma unroll 1
  for (Index start = first; start < end; start += kAhead * step) {
    decltype(read(first)) values[kAhead] = {};
#pragma unroll
    for (int k = 0; k < kAhead; ++k) {
      if (start + k * step < end) values[k] = read(start + k * step);
    }
#pragma unroll
    for (int k = 0; k < kAhead; ++k) {
      if (start + k * step < end) use(start + k * step, values[k]);
    }
  }
}

}  // namespace samebits::cuda
