// The GEMM macrokernel: one block of the output, on one thread.
#pragma once

#include "cpu/gemm.h"

namespace samebits::cpu {

inline constexpr int64_t kMaxBlockRows = 1056;
template <class T>
inline constexpr int64_t kMaxBlockColumns = 1024 / sizeof(T);
// With a shorter chain, writing the results takes as long as the arithmetic.
inline constexpr int64_t kLongChain = kChainLength / 2;
// Elements a multiple of this apart compete for a few sets of a cache.
inline constexpr int64_t kCacheAliasing = 256;

// Where a block lies in the result.
struct BlockPlace {
  int64_t batch;
  int64_t first_row, rows;
  int64_t first_column, columns;
};

// Where a block's sums go. The rows of `totals` are padded to whole vectors.
template <class T>
struct BlockSums {
  T* totals;
  int64_t stride;
  const Epilogue<T>* epilogue;  // if not null, the last chain writes results instead of totals
};

// Adds the chains of the depth [begin, end) in order. There is at least one.
template <class S>
void run_macrokernel(const Simd& simd, const Gemm<S>& problem, const BlockPlace& place,
                     int64_t begin, int64_t end, const BlockSums<Compute<S>>& sums);

}  // namespace samebits::cpu
