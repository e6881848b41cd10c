// The two matrix multiplications that tiled attention is made of. A block of 16 x 16 threads owns
// 64 rows, and takes the terms of their sums 64 at a time.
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
template <class T, int kWidth>
struct alignas(16) Panel {
  T at[kSide][kWidth + 4];
};

template <class T>
struct Memory {
  union {
    Panel<T, kFeatureStep> factors[2];
    Panel<T, kSide> values;
  };
  Panel<T, kSide> weights;
};

SAMEBITS_DEVICE int member() { return thread_in_block() % kTeam; }
// A thread's pair p is row own_row(p / 4) with term own_term(p % 4).
SAMEBITS_DEVICE int own_row(int i) { return thread_in_block() / kTeam * kEach + i; }
SAMEBITS_DEVICE int own_term(int j) { return member() + j * kTeam; }
// Four threads load each row of a panel.
SAMEBITS_DEVICE int loaded_row() { return thread_in_block() / 4; }

// `row` is this thread's loaded_row(), or null for zeros. Returns whether it met only finite
// values.
template <class T, int kWidth>
SAMEBITS_DEVICE bool load(Panel<T, kWidth>& panel, const T* row, int first, int features) {
  bool finite = true;
#pragma unroll
  for (int step = 0; step < kWidth; step += 16) {
    const int column = step + thread_in_block() % 4 * 4;
    const int left = row == nullptr ? 0 : features - first - column;
    Quad<T> quad;
    if (left >= 4 && Quad<T>::aligns(row + first)) {
      quad = Quad<T>::load(row + first + column);
    } else {
#pragma unroll
      for (int k = 0; k < 4; ++k) quad.at[k] = k < left ? row[first + column + k] : 0;
    }
#pragma unroll
    for (const T value : quad.at) finite = finite && spec::abs(value) < kInfinity;
    quad.store(&panel.at[loaded_row()][column]);
  }
  return finite;
}

// For each of this thread's pairs, the chain sum over the features of a row times a term.
template <class T>
SAMEBITS_DEVICE void dot_products(Memory<T>& memory, const T* row, const T* term, int features,
                                  T (&sums)[kPairs]) {
  T upper[5][kPairs];
  ChainTotals<T, kPairs> totals(upper);
#pragma unroll
  for (T& sum : sums) sum = 0;
#pragma unroll 1
  for (int first = 0; first < features; first += kFeatureStep) {
    __syncthreads();
    load(memory.factors[0], row, first, features);
    load(memory.factors[1], term, first, features);
    __syncthreads();
#pragma unroll 2
    for (int f = 0; f < kFeatureStep; f += 4) {
      Quad<T> a[kEach];
      Quad<T> b[kEach];
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        a[i] = Quad<T>::load(&memory.factors[0].at[own_row(i)][f]);
        b[i] = Quad<T>::load(&memory.factors[1].at[own_term(i)][f]);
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
template <class T>
SAMEBITS_DEVICE void set_weight(Memory<T>& memory, int pair, bool excluded, T weight) {
  memory.weights.at[own_row(pair / kEach)][own_term(pair % kEach)] =
      excluded ? -T(0) : weight + T(0);
}

template <bool kAllFinite, class T>
SAMEBITS_DEVICE void add_weighted(const Memory<T>& memory, T* sums) {
  const int feature = 4 * member();
#pragma unroll(kAllFinite ? 2 : 1)
  for (int first = 0; first < kSide; first += 4) {
    Quad<T> weights[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i)
      weights[i] = Quad<T>::load(&memory.weights.at[own_row(i)][first]);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const Quad<T> values = Quad<T>::load(&memory.values.at[first + k][feature]);
#pragma unroll
      for (int p = 0; p < kPairs; ++p) {
        const T weight = weights[p / 4].at[k];
        const bool counts = kAllFinite || bit_cast<BitsOf<T>>(weight) != bit_cast<BitsOf<T>>(-T(0));
        sums[p] = spec::fma(weight, counts ? values.at[p % 4] : 0, sums[p]);
      }
    }
  }
}

// Continues 16 chains with the weights that were set: those of rows own_row(p / 4) and features
// first + 4 * member() + p % 4.
template <class T>
SAMEBITS_DEVICE void weighted_sums(Memory<T>& memory, const T* term, int first, int features,
                                   T* sums) {
  __syncthreads();
  const bool finite = load(memory.values, term, first, features);
  if (__syncthreads_and(finite ? 1 : 0) != 0) return add_weighted<true>(memory, sums);
  add_weighted<false>(memory, sums);
}

}  // namespace samebits::cuda::tiles
