// The inner loops of cpu/extremes.cc. A maximum does not depend on the order of its terms.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

template <class T>
T largest_of(const T* x, int64_t count, T direction) {
  constexpr int kVectors = 4;
  const Vector<T> first = direction * x[0];
  Vector<T> tops[kVectors] = {first, first, first, first};
  int64_t i = 0;
  while (i + kVectors * kLanes<T> <= count) {
#pragma GCC unroll 4
    for (Vector<T>& top : tops) {
      top = maximum(top, load(x + i) * direction);
      i += kLanes<T>;
    }
  }
  Vector<T> top = maximum(maximum(tops[0], tops[1]), maximum(tops[2], tops[3]));
  for (; i < count; i += kLanes<T>) {
    const Mask<T> is_present = first_lanes<T>(lesser(count - i, kLanes<T>));
    top = maximum(top, select(is_present, load(x + i, count - i) * direction, first));
  }
  T lanes[kLanes<T>];
  store(lanes, top);
  T largest = lanes[0];
  for (const T lane : lanes) largest = spec::maximum(largest, lane);
  return largest;
}

template <class T>
int64_t first_equal(const T* x, int64_t count, T value) {
  int64_t i = 0;
  while (i + kLanes<T> <= count && !any(load(x + i) == value || is_nan(load(x + i)))) {
    i += kLanes<T>;
  }
  while (x[i] != value && !spec::is_nan(x[i])) ++i;
  return i;
}

SAMEBITS_INSTANTIATE(largest_of)
SAMEBITS_INSTANTIATE(first_equal)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
