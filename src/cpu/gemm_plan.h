// How a GEMM is cut into tasks: its blocking, and whether k is split. No choice here can change a
// bit of the result.
#pragma once

#include "cpu/gemm_macrokernel.h"

namespace samebits::cpu {

// Results that are not adjacent along a row, or must be rounded to 16 bits, are staged in the cache
// before they are written. Their blocks have at most this many rows.
inline constexpr int64_t kLowBlockRows = 192;
inline constexpr int64_t kGroupDepth = kChainLength * kChainGroup;

struct GemmPlan {
  int64_t batches, rows, columns, depth;
  int64_t block_rows, block_columns;
  int64_t row_blocks, column_blocks;
  // The part of k that one task covers: all of it or, in a split-K plan, one node of the chain sum.
  int64_t span;

  int64_t blocks() const { return batches * row_blocks * column_blocks; }
  int64_t nodes() const { return depth <= span ? 1 : ceil_div(depth, span); }
  BlockPlace place(int64_t block) const;
};

// Merges the problem's dimensions, and exchanges a and b if the transposed product is cheaper.
template <class S>
void orient(Gemm<S>& problem, const Simd& simd);

template <class S>
GemmPlan plan_gemm(const Gemm<S>& problem, const Simd& simd, int threads);

}  // namespace samebits::cpu
