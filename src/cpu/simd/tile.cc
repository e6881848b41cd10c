// The register tiles of every matrix product and convolution, and their last step.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

// Only the last vector may be partial.
template <int kVectors>
SAMEBITS_INLINE void finish_row(const Finish& finish, int64_t row, int64_t column,
                                const Floats (&sums)[kVectors]) {
  const int64_t last = finish.columns - column - (kVectors - 1) * kLanes;
  const float* bias = finish.bias.data == nullptr ? nullptr : finish.bias[row];
  const bool varies = bias != nullptr && finish.bias_varies_by_column;
  // Adding -0 changes nothing, not even a zero's sign.
  const Floats constant = bias == nullptr ? -0.0F : *bias;
  const Floats scale = finish.scale;
  float* out = finish.out[row] + column;
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const int64_t count = v + 1 < kVectors ? kLanes : last;
    const Floats addend = varies ? load(bias + column + v * kLanes, count) : constant;
    store(out + v * kLanes, (sums[v] + 0.0F) * scale + addend, count);
  }
}

// One copy for all heights of tile, which keeps the build short.
template <int kVectors>
__attribute__((noinline)) void finish_tile(const Finish& shared, int64_t row, int64_t column,
                                           const Floats (*sums)[kVectors], int rows) {
  const Finish finish = shared;
  for (int i = 0; i < rows; ++i) finish_row(finish, row + i, column, sums[i]);
}

template <int kRows, int kVectors, bool kPaired>
void multiply_tile(const Chains& block, int64_t row, int64_t column) {
  const float* rows[kRows];
  Floats chains[kRows][kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    rows[i] = block.a[row + i] + (kPaired ? column : 0);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) chains[i][v] = 0.0F;
  }
  // The results' memory arrives while the chains are summed.
  for (int i = 0; block.finish != nullptr && i < kRows; ++i) {
    const float* out = block.finish->out[row + i] + column;
#pragma GCC unroll 4
    for (int at = 0; at < kVectors * kLanes; at += kMaxLanes) __builtin_prefetch(out + at, 1);
  }
  const float* panel = block.panel;
  const int64_t panel_stride = block.panel_stride;
  const int64_t* const end = block.a_depth + block.depth;
#pragma GCC unroll 2
  for (const int64_t* depth = block.a_depth; depth != end; ++depth, panel += panel_stride) {
    Floats b[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) b[v] = load(panel + v * kLanes);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const float* a = rows[i] + *depth;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        chains[i][v] = fma(kPaired ? load(a + v * kLanes) : Floats(*a), b[v], chains[i][v]);
      }
    }
  }
  const int64_t stride = block.totals_stride;
  const bool accumulate = block.accumulate;
  const Finish* finish = block.finish;
  float* totals = block.totals + row * stride + column;
  Floats sums[kRows][kVectors];
  float* to = finish == nullptr ? totals : reinterpret_cast<float*>(sums);
  const int64_t to_stride = finish == nullptr ? stride : kVectors * kLanes;
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i, totals += stride, to += to_stride) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      store(to + v * kLanes, accumulate ? load(totals + v * kLanes) + chains[i][v] : chains[i][v]);
    }
  }
  if (finish != nullptr) finish_tile<kVectors>(*finish, row, column, sums, kRows);
}

template <int kRows, int kVectors>
TileLoop find_tile(int rows, int vectors, bool paired) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return find_tile<kRows - 1, kVectors>(rows, vectors, paired);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return find_tile<kRows, kVectors - 1>(rows, vectors, paired);
  }
  return paired ? multiply_tile<kRows, kVectors, true> : multiply_tile<kRows, kVectors, false>;
}

}  // namespace

TileLoop tile_loop(int rows, int vectors, bool paired) {
  return find_tile<kTileRows, kTileVectors>(rows, vectors, paired);
}

void finish(const Finish& shared, const float* sums, int64_t stride, int64_t rows) {
  const Finish finish = shared;
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < finish.columns; c += kLanes) {
      finish_row<1>(finish, r, c, {load(sums + r * stride + c, finish.columns - c)});
    }
  }
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
