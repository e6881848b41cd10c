// A lane sum in each lane of a vector, for kernels whose lanes hold separate outputs.
#pragma once

#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

template <class T>
struct StoredTerms {
  const Vector<T>* values;

  SAMEBITS_INLINE Vector<T> add(Vector<T> lane, int64_t i) const { return lane + values[i]; }
};

// Of at most one block of terms. `terms.add(lane, i)` returns the lane after term i.
//
// The first three folds join the logical lanes that are equal modulo 4, so each such set is summed
// on its own, in eight registers.
template <class T, class Terms>
SAMEBITS_INLINE Vector<T> lane_sums(int64_t count, const Terms& terms) {
  constexpr int64_t kSets = 4;
  constexpr int kMembers = kSumLanes / kSets;
  Vector<T> sets[kSets];
  for (int64_t set = 0; set < kSets; ++set) {
    Vector<T> lanes[kMembers];
#pragma GCC unroll 8
    for (Vector<T>& lane : lanes) lane = T(0);
    int64_t i = set;
    for (; i + kSumLanes - kSets < count; i += kSumLanes) {
#pragma GCC unroll 8
      for (int k = 0; k < kMembers; ++k) lanes[k] = terms.add(lanes[k], i + kSets * k);
    }
#pragma GCC unroll 8
    for (int k = 0; k < kMembers - 1; ++k) {
      if (i + kSets * k < count) lanes[k] = terms.add(lanes[k], i + kSets * k);
    }
    sets[set] = ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) +
                ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]));
  }
  return ((sets[0] + sets[2]) + (sets[1] + sets[3])) + T(0);
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
