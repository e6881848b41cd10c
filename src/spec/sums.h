// The two orders in which samebits adds: the chain sum and the lane sum.
#pragma once

#include "spec/scalar.h"

namespace samebits {

inline constexpr int64_t kChainLength = 256;
inline constexpr int64_t kChainGroup = 16;
inline constexpr int64_t kSumLanes = 32;
inline constexpr int64_t kSumBlock = 2048;

namespace spec {

// How totals combine. A sum ends by adding +0, so that zero terms never change it.
template <class T>
struct Addition {
  using Value = T;
  static constexpr T kIdentity = 0;
  static SAMEBITS_INLINE T combine(T a, T b) { return a + b; }
};

template <class T>
struct Multiplication {
  using Value = T;
  static constexpr T kIdentity = 1;
  static SAMEBITS_INLINE T combine(T a, T b) { return a * b; }
};

// Chains of 256 terms, whose totals combine in order in groups of 16, level by level.
template <class Rule>
class Chain {
 public:
  using T = typename Rule::Value;

  SAMEBITS_INLINE void add(T term) { advance(Rule::combine(open_[0], term)); }
  SAMEBITS_INLINE void add_product(T a, T b) { advance(fma(a, b, open_[0])); }
  // Up to a chain of terms that were combined elsewhere. Only whole chains may precede them.
  SAMEBITS_INLINE void add_run(T total, int64_t terms) {
    terms_ += terms - 1;
    advance(total);
  }

  SAMEBITS_INLINE T total() const {
    T total = open_[0];
    for (int level = 1; level < levels_; ++level) total = Rule::combine(open_[level], total);
    return Rule::combine(total, Rule::kIdentity);
  }

 private:
  SAMEBITS_INLINE void advance(T chain) {
    open_[0] = chain;
    ++terms_;
    int level = 0;
    for (int64_t span = kChainLength; (terms_ & (span - 1)) == 0; span *= kChainGroup, ++level) {
      if (level + 1 == levels_) open_[levels_++] = Rule::kIdentity;
      open_[level + 1] = Rule::combine(open_[level + 1], open_[level]);
      open_[level] = Rule::kIdentity;
    }
  }

  T open_[14] = {Rule::kIdentity};  // the unfinished node of each level
  int levels_ = 1;
  int64_t terms_ = 0;
};

template <class T>
using ChainSum = Chain<Addition<T>>;

// The total of terms [begin, end), a node that lies kLevel levels above the blocks of 2,048.
template <class Rule, int kLevel, class Step>
SAMEBITS_HOST_DEVICE auto lane_node(int64_t begin, int64_t end, const Step& step) {
  constexpr int64_t kChild = int64_t{1} << (11 * kLevel);
  typename Rule::Value lanes[kSumLanes];
  for (auto& lane : lanes) lane = Rule::kIdentity;
  for (int64_t at = begin, child = 0; at < end; at += kChild, ++child) {
    auto& lane = lanes[child % kSumLanes];
    if constexpr (kLevel == 0) {
      lane = step(lane, at);
    } else {
      lane = Rule::combine(lane, lane_node<Rule, kLevel - 1>(at, lesser(at + kChild, end), step));
    }
  }
  for (int half = kSumLanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lanes[i] = Rule::combine(lanes[i], lanes[i + half]);
  }
  return Rule::combine(lanes[0], Rule::kIdentity);
}

// `step(lane, i)` returns the lane after term i. A level with one child changes nothing.
template <class Rule, class Step>
SAMEBITS_HOST_DEVICE auto lane_fold(int64_t count, const Step& step) {
  return count <= kSumBlock ? lane_node<Rule, 0>(0, count, step)
                            : lane_node<Rule, 4>(0, count, step);
}

template <class T, class Step>
SAMEBITS_HOST_DEVICE T lane_sum(int64_t count, const Step& step) {
  return lane_fold<Addition<T>>(count, step);
}

}  // namespace spec
}  // namespace samebits
