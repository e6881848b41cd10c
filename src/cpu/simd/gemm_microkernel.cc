// The register tiles of every matrix product and convolution, and their last step.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

// Only the last vector may be partial.
template <int kVectors>
SAMEBITS_INLINE void finish_row(const Epilogue& finish, int64_t row, int64_t column,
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
__attribute__((noinline)) void finish_tile(const Epilogue& shared, int64_t row, int64_t column,
                                           const Floats (*sums)[kVectors], int rows) {
  const Epilogue finish = shared;
  for (int i = 0; i < rows; ++i) finish_row(finish, row + i, column, sums[i]);
}

// Into the nearest cache at locality 3, and into the second at 2.
template <int kVectors, int kLocality>
SAMEBITS_INLINE void fetch(const float* from) {
#pragma GCC unroll 4
  for (int at = 0; at < kVectors * kLanes; at += kMaxLanes) {
    __builtin_prefetch(from + at, 0, kLocality);
  }
}

// One chain of each of its elements, in registers.
template <int kRows, int kVectors, bool kDepthwise = false>
class Tile {
 public:
  SAMEBITS_INLINE Tile(const MicrokernelArgs& block, int64_t row, int64_t column) {
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      rows_[i] = block.a[row + i] + (kDepthwise ? column : 0);
      // Otherwise the compiler keeps the base apart, and adds it again at every step.
      asm("" : "+r"(rows_[i]));
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) chains_[i][v] = 0.0F;
    }
    // The results' memory arrives while the chains are summed.
    for (int i = 0; block.finish != nullptr && i < kRows; ++i) {
      fetch<kVectors, 3>(block.finish->out[row + i] + column);
    }
  }

  // The rows' elements at one offset mostly share a cache line, and the last row enters it first.
  SAMEBITS_INLINE void fetch_terms(int64_t offset) const {
    __builtin_prefetch(rows_[kRows - 1] + offset);
  }

  // The terms of a's elements at `offset` and of one row of the panel.
  SAMEBITS_INLINE void add(int64_t offset, const float* panel) {
    Floats b[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) b[v] = load(panel + v * kLanes);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const float* a = rows_[i] + offset;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        chains_[i][v] = fma(kDepthwise ? load(a + v * kLanes) : Floats(*a), b[v], chains_[i][v]);
      }
    }
  }

  SAMEBITS_INLINE void write(const MicrokernelArgs& block, int64_t row, int64_t column) const {
    const int64_t stride = block.totals_stride;
    const bool accumulate = block.accumulate;
    const Epilogue* finish = block.finish;
    float* totals = block.totals + row * stride + column;
    Floats sums[kRows][kVectors];
    float* to = finish == nullptr ? totals : reinterpret_cast<float*>(sums);
    const int64_t to_stride = finish == nullptr ? stride : kVectors * kLanes;
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i, totals += stride, to += to_stride) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const Floats chain = chains_[i][v];
        store(to + v * kLanes, accumulate ? load(totals + v * kLanes) + chain : chain);
      }
    }
    if (finish != nullptr) finish_tile<kVectors>(*finish, row, column, sums, kRows);
  }

 private:
  const float* rows_[kRows];
  Floats chains_[kRows][kVectors];
};

template <int kRows, int kVectors, bool kDepthwise>
void multiply_tile(const MicrokernelArgs& block, int64_t row, int64_t column) {
  Tile<kRows, kVectors, kDepthwise> tile(block, row, column);
  const float* panel = block.panel;
  const int64_t panel_stride = block.panel_stride;
  const int64_t* const end = block.a_depth + block.depth;
#pragma GCC unroll 2
  for (const int64_t* depth = block.a_depth; depth != end; ++depth, panel += panel_stride) {
    tile.add(*depth, panel);
  }
  tile.write(block, row, column);
}

// Most of the time goes here, so it spends few instructions on addresses. That counts when another
// thread shares the core.
template <bool kAdjacentTerms>
void multiply_whole_tile(const MicrokernelArgs& block, int64_t row, int64_t column) {
  constexpr int64_t kWidth = kTileVectors * kLanes;
  // A wide panel drives `a` out of the nearest cache, and the hardware cannot foresee its offsets.
  constexpr bool kFetchesTerms = !kAdjacentTerms && kWidth > kMaxLanes;
  constexpr int kSteps = kMaxTileVectors / kTileVectors;
  Tile<kTileRows, kTileVectors> tile(block, row, column);
  const float* panel = block.panel;
  const float* upcoming = block.upcoming.run;
  const int64_t* const depth = block.a_depth;
  int64_t start = kAdjacentTerms ? depth[0] : 0;
  for (const int64_t end = start + block.depth; start != end;) {
    if (upcoming != nullptr) {
      fetch<kTileVectors, 2>(upcoming);
      upcoming += block.upcoming.stride;
    }
    int64_t stop = start + kStepsPerFetch;
    asm("" : "+r"(stop));  // unrolling all of those steps is a fifth slower
#pragma GCC unroll 2
    for (int64_t k = start; k != stop; k += kSteps) {
#pragma GCC unroll 2
      for (int step = 0; step < kSteps; ++step, panel += kWidth) {
        if constexpr (kFetchesTerms) tile.fetch_terms(depth[k + step + kStepsAhead]);
        tile.add(kAdjacentTerms ? k + step : depth[k + step], panel);
      }
    }
    start = stop;
  }
  tile.write(block, row, column);
}

template <int kRows, int kVectors>
Microkernel find_tile(int rows, int vectors, bool depthwise) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return find_tile<kRows - 1, kVectors>(rows, vectors, depthwise);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return find_tile<kRows, kVectors - 1>(rows, vectors, depthwise);
  }
  return depthwise ? multiply_tile<kRows, kVectors, true> : multiply_tile<kRows, kVectors, false>;
}

}  // namespace

Microkernel microkernel(int rows, int vectors, bool depthwise) {
  return find_tile<kTileRows, kTileVectors>(rows, vectors, depthwise);
}

Microkernel full_tile_microkernel(bool adjacent_terms) {
  return adjacent_terms ? multiply_whole_tile<true> : multiply_whole_tile<false>;
}

void finish(const Epilogue& shared, const float* sums, int64_t stride, int64_t rows) {
  const Epilogue finish = shared;
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < finish.columns; c += kLanes) {
      finish_row<1>(finish, r, c, {load(sums + r * stride + c, finish.columns - c)});
    }
  }
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
