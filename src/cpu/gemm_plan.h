// How a contraction is cut into tasks. No choice here can change a bit of the result.
#pragma once

#include "cpu/gemm_macrokernel.h"

namespace samebits::cpu {

// Results whose columns are not adjacent wait in the cache to be spread, so their blocks are low.
inline constexpr int64_t kLowBlockRows = 192;
inline constexpr int64_t kGroupDepth = kChainLength * kChainGroup;

struct GemmPlan {
  int64_t batches, rows, columns, depth;
  int64_t block_rows, block_columns;
  int64_t row_blocks, column_blocks;
  // The depth that one task covers: all of it, or one aligned node of the chain sum.
  int64_t span;

  int64_t blocks() const { return batches * row_blocks * column_blocks; }
  int64_t nodes() const { return depth <= span ? 1 : ceil_div(depth, span); }
  BlockPlace place(int64_t block) const;
};

// Merges the problem's dimensions, and exchanges a and b if the transposed product is cheaper.
void orient(Gemm& problem, const Simd& simd);

GemmPlan plan_gemm(const Gemm& problem, const Simd& simd, int threads);

}  // namespace samebits::cpu
