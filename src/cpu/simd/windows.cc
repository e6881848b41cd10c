// The inner loops of cpu/windows.cc: pooling and interpolation on planes that were transposed to
// [position, lane], so that each lane holds one channel and all lanes share their taps.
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

}  // namespace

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

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
