// The two products that tiled attention is made of. A block of 16 x 16 threads owns 64 rows, and
// takes the terms of their sums 64 at a time.
#pragma once

#include "cuda/sums.h"

namespace samebits::cuda::tiles {

inline constexpr int kSide = 64;
inline constexpr int kTeam = 16;  // the threads that share a row, all in one warp
inline constexpr int kBlockThreads = kTeam * kTeam;
inline constexpr int kEach = kSide / kTeam;
inline constexpr int kPairs = kEach * kEach;
inline constexpr int kFeatureStep = 32;

// 64 rows. The padding spreads a column's quads over the banks.
template <int kWidth>
struct alignas(16) Panel {
  float at[kSide][kWidth + 4];
};

struct Memory {
  union {
    Panel<kFeatureStep> factors[2];
    Panel<kSide> values;
  };
  Panel<kSide> weights;
};

SAMEBITS_DEVICE int member() { return thread_in_block() % kTeam; }
// A thread's pair p is row own_row(p / 4) with term own_term(p % 4).
SAMEBITS_DEVICE int own_row(int i) { return thread_in_block() / kTeam * kEach + i; }
SAMEBITS_DEVICE int own_term(int j) { return member() + j * kTeam; }
// Four threads load each row of a panel.
SAMEBITS_DEVICE int loaded_row() { return thread_in_block() / 4; }

// `row` is this thread's loaded_row(), or null for zeros. Returns whether it met only finite
// values.
template <int kWidth>
SAMEBITS_DEVICE bool load(Panel<kWidth>& panel, const float* row, int first, int features) {
  bool finite = true;
#pragma unroll
  for (int step = 0; step < kWidth; step += 16) {
    const int column = step + thread_in_block() % 4 * 4;
    const int left = row == nullptr ? 0 : features - first - column;
    Quad quad;
    if (left >= 4 && Quad::aligns(row + first)) {
      quad = Quad::load(row + first + column);
    } else {
#pragma unroll
      for (int k = 0; k < 4; ++k) quad.at[k] = k < left ? row[first + column + k] : 0;
    }
#pragma unroll
    for (const float value : quad.at) finite = finite && spec::abs(value) < kInfinity;
    quad.store(&panel.at[loaded_row()][column]);
  }
  return finite;
}

// For each of this thread's pairs, the chain sum over the features of a row times a term.
SAMEBITS_DEVICE void dot_products(Memory& memory, const float* row, const float* term, int features,
                                  float (&sums)[kPairs]) {
  float upper[5][kPairs];
  ChainTotals<kPairs> totals(upper);
#pragma unroll
  for (float& sum : sums) sum = 0;
#pragma unroll 1
  for (int first = 0; first < features; first += kFeatureStep) {
    __syncthreads();
    load(memory.factors[0], row, first, features);
    load(memory.factors[1], term, first, features);
    __syncthreads();
#pragma unroll 2
    for (int f = 0; f < kFeatureStep; f += 4) {
      Quad a[kEach];
      Quad b[kEach];
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        a[i] = Quad::load(&memory.factors[0].at[own_row(i)][f]);
        b[i] = Quad::load(&memory.factors[1].at[own_term(i)][f]);
      }
#pragma unroll
      for (int k = 0; k < 4; ++k) {
#pragma unroll
        for (int p = 0; p < kPairs; ++p) {
          sums[p] = spec::fma(a[p / kEach].at[k], b[p % kEach].at[k], sums[p]);
        }
      }
    }
    const int next = first + kFeatureStep;
    if (next % kChainLength == 0 || next >= features) totals.add(sums);
  }
  totals.finish(sums);
}

// An excluded pair adds 0 x 0, whatever its values hold. Its weight is -0, and no other's is.
inline constexpr int32_t kExcluded = INT32_MIN;

SAMEBITS_DEVICE void set_weight(Memory& memory, int pair, bool excluded, float weight) {
  memory.weights.at[own_row(pair / kEach)][own_term(pair % kEach)] =
      excluded ? spec::from_bits(kExcluded) : weight + 0.0F;
}

template <bool kAllFinite>
SAMEBITS_DEVICE void add_weighted(const Memory& memory, float* sums) {
  const int feature = 4 * member();
#pragma unroll(kAllFinite ? 2 : 1)
  for (int first = 0; first < kSide; first += 4) {
    Quad weights[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) weights[i] = Quad::load(&memory.weights.at[own_row(i)][first]);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const Quad values = Quad::load(&memory.values.at[first + k][feature]);
#pragma unroll
      for (int p = 0; p < kPairs; ++p) {
        const float weight = weights[p / 4].at[k];
        const bool counts = kAllFinite || spec::to_bits(weight) != kExcluded;
        sums[p] = spec::fma(weight, counts ? values.at[p % 4] : 0, sums[p]);
      }
    }
  }
}

// Continues 16 chains with the weights that were set: those of rows own_row(p / 4) and features
// first + 4 * member() + p % 4.
SAMEBITS_DEVICE void weighted_sums(Memory& memory, const float* term, int first, int features,
                                   float* sums) {
  __syncthreads();
  const bool finite = load(memory.values, term, first, features);
  if (__syncthreads_and(finite ? 1 : 0) != 0) return add_weighted<true>(memory, sums);
  add_weighted<false>(memory, sums);
}

}  // namespace samebits::cuda::tiles
