// The sums of attention that run over positions, in its two orders.
#pragma once

#include "spec/sums.h"

namespace samebits {

enum class AttentionOrder : std::uint8_t {
  by_position,    // numerics 1: the chain sum and the lane sum, where each key keeps its place
  ignores_zeros,  // numerics 2: a term of zero changes nothing, wherever it stands
};

namespace spec {

// A float32 weight, from 0 to 1, counts as a whole number of these. Integers add exactly.
inline constexpr float kWeightUnits = 0x1p40F;
inline constexpr int64_t kMostCountedWeights = (1 << 24) - 1;

SAMEBITS_INLINE uint64_t weight_units(float weight) {
  return weight <= 1 ? static_cast<uint64_t>(weight * kWeightUnits) : 0;
}

// A weight is NaN just where the row's maximum is NaN or infinite.
SAMEBITS_INLINE float sum_of_units(uint64_t units, float top) {
  return top < kInfinity ? static_cast<float>(units) * (1 / kWeightUnits) : kNan;
}

// The sum of a row's exp(score - top).
template <class T>
SAMEBITS_INLINE T weight_sum(AttentionOrder order, const T* weights, int64_t count, T top) {
  if (order == AttentionOrder::by_position) {
    return lane_sum<T>(count, [&](T lane, int64_t j) { return lane + weights[j]; });
  }
  if constexpr (std::is_same_v<T, float>) {
    uint64_t units = 0;
    for (int64_t j = 0; j < count; ++j) units += weight_units(weights[j]);
    return sum_of_units(units, top);
  } else {
    T sum = 0;
    for (int64_t j = 0; j < count; ++j) sum += weights[j];
    return sum;
  }
}

// A sum of products over keys or over queries: the chain sum, or one chain of any length.
template <class T>
class PositionSum {
 public:
  SAMEBITS_INLINE explicit PositionSum(AttentionOrder order) : order_(order) {}

  SAMEBITS_INLINE void add_product(T a, T b) {
    if (order_ == AttentionOrder::by_position) return chains_.add_product(a, b);
    chain_ = fma(a, b, chain_);
  }

  SAMEBITS_INLINE T total() const {
    return order_ == AttentionOrder::by_position ? chains_.total() : chain_ + T(0);
  }

 private:
  AttentionOrder order_;
  ChainSum<T> chains_;
  T chain_ = 0;
};

}  // namespace spec
}  // namespace samebits
