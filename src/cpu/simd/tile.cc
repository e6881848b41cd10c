// The register tiles of every matrix product and convolution, and their last step.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

template <int kRows, int kVectors, bool kPaired>
void multiply_tile(const Tile& tile) {
  const float* rows[kRows];
  Floats chains[kRows][kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    rows[i] = tile.a + tile.a_rows[i];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) chains[i][v] = 0.0F;
  }
  const float* panel = tile.panel;
  const int64_t* const end = tile.a_depth + tile.depth;
#pragma GCC unroll 2
  for (const int64_t* depth = tile.a_depth; depth != end; ++depth, panel += kVectors * kLanes) {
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
  float* totals = tile.totals;
  const int64_t stride = tile.totals_stride;
  const bool accumulate = tile.accumulate;
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i, totals += stride) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      float* at = totals + v * kLanes;
      store(at, accumulate ? load(at) + chains[i][v] : chains[i][v]);
    }
  }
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

void finish(const Finish& finish) {
  const Floats scale = finish.scale;
  const int64_t columns = finish.columns;
  for (int64_t r = 0; r < finish.rows; ++r) {
    const float* sums = finish.sums + r * finish.sums_stride;
    const float* bias = finish.bias.data == nullptr ? nullptr : finish.bias[r];
    const bool varies = bias != nullptr && finish.bias_varies_by_column;
    // Adding -0 changes nothing, not even a zero's sign.
    const Floats constant = bias == nullptr ? -0.0F : *bias;
    float* out = finish.out[r];
    for (int64_t c = 0; c < columns; c += kLanes) {
      const Floats scaled = (load(sums + c, columns - c) + 0.0F) * scale;
      store(out + c, scaled + (varies ? load(bias + c, columns - c) : constant), columns - c);
    }
  }
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
