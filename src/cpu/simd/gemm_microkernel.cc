// The GEMM microkernel and its epilogue: the innermost level under cpu/gemm_macrokernel.cc.
//
// A tile of 6 rows by 2 or 4 vectors stays in registers. Each step along k loads one row of b's
// packed panel, broadcasts one element of each of a's rows, and adds their products with FMA.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

// Only the last vector may be partial.
template <int kVectors, class T>
SAMEBITS_INLINE void epilogue_row(const Epilogue<T>& epilogue, int64_t row, int64_t column,
                                  const Vector<T> (&sums)[kVectors]) {
  const int64_t last = epilogue.columns - column - (kVectors - 1) * kLanes<T>;
  const T* bias = epilogue.bias.data == nullptr ? nullptr : epilogue.bias[row];
  const bool varies = bias != nullptr && epilogue.bias_varies_by_column;
  // Adding -0 changes nothing, not even a zero's sign.
  const Vector<T> constant = bias == nullptr ? -T(0) : *bias;
  const Vector<T> scale = epilogue.scale;
  T* out = epilogue.out[row] + column;
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const int64_t count = v + 1 < kVectors ? kLanes<T> : last;
    const Vector<T> addend = varies ? load(bias + column + v * kLanes<T>, count) : constant;
    store(out + v * kLanes<T>, (sums[v] + T(0)) * scale + addend, count);
  }
}

// One copy for all heights of tile, which keeps the build short.
template <int kVectors, class T>
__attribute__((noinline)) void epilogue_tile(const Epilogue<T>& shared, int64_t row, int64_t column,
                                             const Vector<T> (*sums)[kVectors], int rows) {
  const Epilogue<T> epilogue = shared;
  for (int i = 0; i < rows; ++i) epilogue_row(epilogue, row + i, column, sums[i]);
}

// Into the L1 cache at locality 3, and into L2 at 2.
template <int kVectors, int kLocality>
SAMEBITS_INLINE void fetch(const void* from) {
#pragma GCC unroll 4
  for (int at = 0; at < kVectors * kLanes<char>; at += kLineElements<char>) {
    __builtin_prefetch(static_cast<const char*>(from) + at, 0, kLocality);
  }
}

// The accumulators: one chain for each output.
template <class T, int kRows, int kVectors, bool kDepthwise = false>
class Tile {
 public:
  SAMEBITS_INLINE Tile(const MicrokernelArgs<T>& block, int64_t row, int64_t column) {
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      rows_[i] = block.a[row + i] + (kDepthwise ? column : 0);
      // Otherwise the compiler keeps the base apart, and adds it again at every step.
      asm("" : "+r"(rows_[i]));
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) chains_[i][v] = T(0);
    }
    if (block.resumes) {
      const T* totals = block.totals + row * block.totals_stride + column;
#pragma GCC unroll 32
      for (int i = 0; i < kRows * kVectors; ++i) {
        chains_[i / kVectors][i % kVectors] =
            load(totals + i / kVectors * block.totals_stride + i % kVectors * kLanes<T>);
      }
    }
    // The results' memory arrives while the chains are summed.
    for (int i = 0; block.epilogue != nullptr && i < kRows; ++i) {
      fetch<kVectors, 3>(block.epilogue->out[row + i] + column);
    }
  }

  // The rows' elements at one offset mostly share a cache line, and the last row enters it first.
  SAMEBITS_INLINE void fetch_terms(int64_t offset) const {
    __builtin_prefetch(rows_[kRows - 1] + offset);
  }

  // The terms of a's elements at `offset` and of one row of the panel.
  SAMEBITS_INLINE void add(int64_t offset, const T* panel) {
    Vector<T> b[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) b[v] = load(panel + v * kLanes<T>);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const T* a = rows_[i] + offset;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        chains_[i][v] =
            fma(kDepthwise ? load(a + v * kLanes<T>) : Vector<T>(*a), b[v], chains_[i][v]);
      }
    }
  }

  SAMEBITS_INLINE void write(const MicrokernelArgs<T>& block, int64_t row, int64_t column) const {
    const int64_t stride = block.totals_stride;
    const bool accumulate = block.accumulate;
    const Epilogue<T>* epilogue = block.epilogue;
    T* totals = block.totals + row * stride + column;
    Vector<T> sums[kRows][kVectors];
    T* to = epilogue == nullptr ? totals : reinterpret_cast<T*>(sums);
    const int64_t to_stride = epilogue == nullptr ? stride : kVectors * kLanes<T>;
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i, totals += stride, to += to_stride) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const Vector<T> chain = chains_[i][v];
        store(to + v * kLanes<T>, accumulate ? load(totals + v * kLanes<T>) + chain : chain);
      }
    }
    if (epilogue != nullptr) epilogue_tile<kVectors>(*epilogue, row, column, sums, kRows);
  }

 private:
  const T* rows_[kRows];
  Vector<T> chains_[kRows][kVectors];
};

template <class T, int kRows, int kVectors, bool kDepthwise>
void multiply_tile(const MicrokernelArgs<T>& block, int64_t row, int64_t column) {
  Tile<T, kRows, kVectors, kDepthwise> tile(block, row, column);
  const T* panel = block.panel;
  const int64_t panel_stride = block.panel_stride;
  const int64_t* const end = block.a_depth + block.depth;
#pragma GCC unroll 2
  for (const int64_t* depth = block.a_depth; depth != end; ++depth, panel += panel_stride) {
    tile.add(*depth, panel);
  }
  tile.write(block, row, column);
}

template <class T, int kRows, int kVectors>
void multiply_shifted_tile(const MicrokernelArgs<T>& block, int64_t row, int64_t column) {
  Tile<T, kRows, kVectors> tile(block, row, column);
  const T* panel = block.panel;
  const int64_t* shift = block.a_depth;
#pragma GCC unroll 2
  for (int64_t k = 0, end = block.depth * kTileRows; k != end; k += kTileRows) {
    tile.add(k, panel + *shift++);
  }
  tile.write(block, row, column);
}

// Most of the time goes here, so it spends few instructions on addresses. That counts when another
// thread shares the core.
template <class T, int kVectors, bool kAdjacentTerms>
void multiply_full_tile(const MicrokernelArgs<T>& block, int64_t row, int64_t column) {
  constexpr int64_t kWidth = kVectors * kLanes<T>;
  // A wide panel drives `a` out of the L1 cache, and the hardware cannot foresee its offsets.
  constexpr bool kFetchesTerms = !kAdjacentTerms && kWidth > kLineElements<T>;
  constexpr int kSteps = kVectors < kMaxTileVectors ? 2 : 1;
  Tile<T, kTileRows, kVectors> tile(block, row, column);
  const T* panel = block.panel;
  const char* upcoming = block.upcoming.run;
  const int64_t* const depth = block.a_depth;
  int64_t start = kAdjacentTerms ? depth[0] : 0;
  for (const int64_t end = start + block.depth; start != end;) {
    if (upcoming != nullptr) {
      fetch<kVectors, 2>(upcoming);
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

template <class T, int kRows, int kVectors>
Microkernel<T> find_tile(int rows, int vectors, TileKind kind) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return find_tile<T, kRows - 1, kVectors>(rows, vectors, kind);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return find_tile<T, kRows, kVectors - 1>(rows, vectors, kind);
  }
  if (kind == TileKind::shifted) return multiply_shifted_tile<T, kRows, kVectors>;
  return kind == TileKind::depthwise ? multiply_tile<T, kRows, kVectors, true>
                                     : multiply_tile<T, kRows, kVectors, false>;
}

}  // namespace

template <class T>
Microkernel<T> microkernel(int rows, int vectors, TileKind kind) {
  return find_tile<T, kTileRows, kTileVectors>(rows, vectors, kind);
}

template <class T>
Microkernel<T> full_tile_microkernel(bool half, bool adjacent_terms) {
  constexpr Microkernel<T> kLoops[2][2] = {
      {multiply_full_tile<T, kTileVectors, false>, multiply_full_tile<T, kTileVectors, true>},
      {multiply_full_tile<T, kTileVectors / 2, false>,
       multiply_full_tile<T, kTileVectors / 2, true>}};
  return kLoops[half][adjacent_terms];
}

template <class T>
void apply_epilogue(const Epilogue<T>& shared, const T* sums, int64_t stride, int64_t rows) {
  const Epilogue<T> epilogue = shared;
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < epilogue.columns; c += kLanes<T>) {
      epilogue_row<1, T>(epilogue, r, c, {load(sums + r * stride + c, epilogue.columns - c)});
    }
  }
}

SAMEBITS_INSTANTIATE(microkernel)
SAMEBITS_INSTANTIATE(full_tile_microkernel)
SAMEBITS_INSTANTIATE(apply_epilogue)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
