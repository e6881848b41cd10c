// How a GEMM is shared among thread blocks: its tile size, and whether k is split. Every plan gives
// the same bits.
#pragma once

#include "cuda/backend.h"

namespace samebits::cuda {

// `batches` multiplications of [rows, terms] by [terms, columns].
struct GemmShape {
  int64_t batches, rows, columns, terms;

  SAMEBITS_INLINE int64_t outputs() const { return batches * rows * columns; }
};

// A block computes `extent` x `extent` outputs, from `depth` terms at a time, and each thread holds
// `rows_each` x `columns_each` of them.
struct Tiling {
  int extent, depth, rows_each, columns_each;
  double efficiency;  // the share of peak that the planner assumes, from its mix of instructions
};

// The last is no tile at all: one thread for each output.
inline constexpr Tiling kTilings[] = {
    {128, 16, 8, 8, 0.85}, {64, 16, 8, 4, 0.65}, {32, 32, 2, 2, 0.25}, {1, 1, 1, 1, 0.04}};
inline constexpr int kUntiled = 3;
// In float64, the largest tile would not fit in shared memory.
template <class T>
inline constexpr int kLargestTiling = sizeof(T) == sizeof(float) ? 0 : 1;
inline constexpr int kUntiledThreads = 256;

struct GemmPlan {
  int tiling;
  // The terms of one block: a whole node of the chain sum. With more than one split, blocks write
  // their totals, and a second kernel adds those.
  int64_t span;
  int64_t splits;
};

GemmPlan plan_gemm(const GemmShape& shape, int largest_tiling, int multiprocessors,
                   const Tuning& tuning);

}  // namespace samebits::cuda
