// Pooling and interpolation windows, with one channel in each lane.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

// The rows of the input that one row of the output reads.
struct SourceRows {
  int64_t count;
  int64_t starts[kChainLength];
  float weights[kChainLength];
};

void sum_row(const SourceRows& rows, AxisTaps width, int64_t count, const float* x, float* out) {
  for (int64_t i = 0; i < count; ++i) {
    Floats chain = 0.0F;
    for (int64_t r = 0; r < rows.count; ++r) {
      for (int64_t t = width.starts[i]; t < width.starts[i + 1]; ++t) {
        const Floats value = load(x + (rows.starts[r] + width.sources[t]) * kLanes);
        chain = fma(rows.weights[r] * width.weights[t], value, chain);
      }
    }
    store(out + i * kLanes, chain + 0.0F);
  }
}

void maximum_row(const SourceRows& rows, AxisTaps width, int64_t count, const float* x, float* out,
                 float* positions) {
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = rows.starts[0] + width.sources[width.starts[i]];
    Floats best = load(x + first * kLanes);
    Floats where = from_bits(static_cast<int32_t>(first));
    for (int64_t r = 0; r < rows.count; ++r) {
      for (int64_t t = width.starts[i]; t < width.starts[i + 1]; ++t) {
        const int64_t position = rows.starts[r] + width.sources[t];
        const Floats value = load(x + position * kLanes);
        const Mask stays = value <= best || is_nan(best);
        best = select(stays, best, value);
        where = select(stays, where, from_bits(static_cast<int32_t>(position)));
      }
    }
    store(out + i * kLanes, best);
    store(positions + i * kLanes, where);
  }
}

}  // namespace

void window_planes(const WindowArgs& args, const float* x, float* out, float* positions) {
  const auto& [depth, height, width] = args.taps;
  const int64_t count = args.out.size(4);
  SourceRows rows;
  for (int64_t i = 0, at = 0; i < args.out.size(2); ++i) {
    for (int64_t j = 0; j < args.out.size(3); ++j, at += count * kLanes) {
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

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
