// The inner loops of cpu/direct_convolution.cc that are no GEMM: copying into and out of a shifted
// plane, and the depthwise sum over its taps.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

// The last vector of a run overlaps the one before it.
template <int kStep, class T>
SAMEBITS_INLINE void copy_to_adjacent(T* to, const T* from, int64_t count) {
  if (count < kLanes<T>) {
    return store(to, kStep == 1 ? load(from, count) : load_every_other(from, count), count);
  }
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    const int64_t at = lesser(i, count - kLanes<T>);
    store(to + at, kStep == 1 ? load(from + at) : load_every_other(from + 2 * at));
  }
}

template <int kVectors, class T>
SAMEBITS_INLINE void sum_tap_vectors(const TapSum<T>& args, int64_t column) {
  Vector<T> chains[kVectors];
#pragma GCC unroll 8
  for (Vector<T>& chain : chains) chain = T(0);
  for (int64_t tap = 0; tap < args.taps; ++tap) {
    const T* x = args.plane + column + args.offsets[tap];
    const Vector<T> weight = args.weights[tap];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) chains[v] = fma(load(x + v * kLanes<T>), weight, chains[v]);
  }
#pragma GCC unroll 8
  for (int v = 0; v < kVectors; ++v) {
    store(args.out + column + v * kLanes<T>, (chains[v] + T(0)) + args.bias);
  }
}

// From `column` on, in blocks of kVectors and then one smaller block.
template <int kVectors, class T>
SAMEBITS_INLINE void sum_taps_from(const TapSum<T>& args, int64_t column) {
  for (; column + (kVectors - 1) * kLanes<T> < args.columns; column += kVectors * kLanes<T>) {
    sum_tap_vectors<kVectors>(args, column);
  }
  if constexpr (kVectors > 1) sum_taps_from<kVectors - 1>(args, column);
}

}  // namespace

template <class T>
void copy_runs(T* to, const T* from, const Runs& runs) {
  const int64_t from_step = runs.from_step;
  const int64_t to_step = runs.to_step;
  for (const Runs::Run run : runs.list) {
    if (to_step == 1 && from_step == 1) {
      copy_to_adjacent<1>(to + run.to, from + run.from, run.count);
    } else if (to_step == 1 && from_step == 2) {
      copy_to_adjacent<2>(to + run.to, from + run.from, run.count);
    } else {
      for (int64_t i = 0; i < run.count; ++i) {
        to[run.to + i * to_step] = from[run.from + i * from_step];
      }
    }
  }
}

template <class T>
void sum_taps(const TapSum<T>& shared) {
  // A copy, which the stores cannot be taken to change.
  const TapSum<T> args = shared;
  sum_taps_from<8>(args, 0);
}

SAMEBITS_INSTANTIATE(copy_runs)
SAMEBITS_INSTANTIATE(sum_taps)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
