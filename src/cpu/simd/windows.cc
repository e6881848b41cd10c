// The inner loops of cpu/windows.cc: pooling and interpolation on planes that were transposed to
// [position, lane], so that each lane holds one channel and all lanes share their taps. For
// cpu/window_rows.cc, each lane holds one row instead.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

// The rows of the input that one row of the output reads.
template <class T>
struct SourceRows {
  int64_t count;
  int64_t starts[kChainLength];
  T weights[kChainLength];
};

template <class T>
void sum_row(const SourceRows<T>& rows, AxisTaps<T> width, int64_t count, const T* x, T* out) {
  for (int64_t i = 0; i < count; ++i) {
    Vector<T> chain = T(0);
    for (int64_t r = 0; r < rows.count; ++r) {
      for (int64_t t = width.starts[i]; t < width.starts[i + 1]; ++t) {
        const Vector<T> value = load(x + (rows.starts[r] + width.sources[t]) * kLanes<T>);
        chain = fma(rows.weights[r] * width.weights[t], value, chain);
      }
    }
    store(out + i * kLanes<T>, chain + T(0));
  }
}

template <class T>
void maximum_row(const SourceRows<T>& rows, AxisTaps<T> width, int64_t count, const T* x, T* out,
                 T* positions) {
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = rows.starts[0] + width.sources[width.starts[i]];
    Vector<T> best = load(x + first * kLanes<T>);
    Vector<T> where = bit_cast<T>(static_cast<BitsOf<T>>(first));
    for (int64_t r = 0; r < rows.count; ++r) {
      for (int64_t t = width.starts[i]; t < width.starts[i + 1]; ++t) {
        const int64_t position = rows.starts[r] + width.sources[t];
        const Vector<T> value = load(x + position * kLanes<T>);
        const Mask<T> stays = value <= best || is_nan(best);
        best = select(stays, best, value);
        where = select(stays, where, bit_cast<T>(static_cast<BitsOf<T>>(position)));
      }
    }
    store(out + i * kLanes<T>, best);
    store(positions + i * kLanes<T>, where);
  }
}

// One chain waits for each of its steps, so several outputs take the taps that they all have
// together.
template <int kOutputs, class T>
SAMEBITS_INLINE void sum_windows_of_rows(const WindowRows<T>& args, int64_t first) {
  const int64_t* starts = args.width.starts + first;
  const int64_t* sources = args.width.sources;
  const T* weights = args.width.weights;
  int64_t shared = kChainLength;
  Vector<T> chains[kOutputs];
#pragma GCC unroll 4
  for (int i = 0; i < kOutputs; ++i) {
    shared = lesser(shared, starts[i + 1] - starts[i]);
    chains[i] = T(0);
  }
  for (int64_t tap = 0; tap < args.taps; ++tap) {
    const T* x = args.x + tap * args.pitch;
    const Vector<T> weight = load(args.weights + tap * kLanes<T>);
    Vector<T> next[kOutputs];
#pragma GCC unroll 4
    for (int i = 0; i < kOutputs; ++i) next[i] = chains[i];
    for (int64_t step = 0; step < shared; ++step) {
#pragma GCC unroll 4
      for (int i = 0; i < kOutputs; ++i) {
        const int64_t t = starts[i] + step;
        next[i] = fma(weight * weights[t], load(x + sources[t] * kLanes<T>), next[i]);
      }
    }
    const Mask<T> has_tap = load(args.counts) > static_cast<T>(tap);
#pragma GCC unroll 4
    for (int i = 0; i < kOutputs; ++i) {
      for (int64_t t = starts[i] + shared; t < starts[i + 1]; ++t) {
        next[i] = fma(weight * weights[t], load(x + sources[t] * kLanes<T>), next[i]);
      }
      chains[i] = select(has_tap, next[i], chains[i]);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kOutputs; ++i) store(args.out + (first + i) * kLanes<T>, chains[i] + T(0));
}

}  // namespace

template <class T>
void window_rows(const WindowRows<T>& args) {
  int64_t i = 0;
  for (; i + 4 <= args.outputs; i += 4) sum_windows_of_rows<4>(args, i);
  for (; i < args.outputs; ++i) sum_windows_of_rows<1>(args, i);
}

template <class T>
void window_planes(const WindowArgs<T>& args, const T* x, T* out, T* positions) {
  const auto& [depth, height, width] = args.taps;
  const int64_t count = args.out.size(4);
  SourceRows<T> rows;
  for (int64_t i = 0, at = 0; i < args.out.size(2); ++i) {
    for (int64_t j = 0; j < args.out.size(3); ++j, at += count * kLanes<T>) {
      rows.count = 0;
      for (int64_t d = depth.starts[i]; d < depth.starts[i + 1]; ++d) {
        for (int64_t h = height.starts[j]; h < height.starts[j + 1]; ++h, ++rows.count) {
          rows.starts[rows.count] =
              (depth.sources[d] * args.x.size(3) + height.sources[h]) * args.x.size(4);
          rows.weights[rows.count] = depth.weights[d] * height.weights[h];
        }
      }
      if (args.positions == nullptr) {
        sum_row(rows, width, count, x, out + at);
      } else {
        maximum_row(rows, width, count, x, out + at, positions + at);
      }
    }
  }
}

SAMEBITS_INSTANTIATE(window_planes)
SAMEBITS_INSTANTIATE(window_rows)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
