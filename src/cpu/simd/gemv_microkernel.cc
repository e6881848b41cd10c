// The GEMV microkernels, under cpu/gemv.cc: up to four rows of `a` against b, which is read in
// place.
//
// The terms of one chain must be added in order, so a chain cannot be spread over a vector. The
// lanes hold neighbouring columns instead or, where those are few too, consecutive chains.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

constexpr int kFewChains = 4;

// Adds rows [first, first + kSteps) of b to the chains, which wait in memory between calls.
template <int kRows, int kSteps, class S, class T = Compute<S>>
SAMEBITS_INLINE void stream_rows(const GemvArgs<S>& args, int64_t first) {
  const int64_t columns = args.columns;
  const int64_t b_stride = args.b.row_stride;
  const int64_t row_stride = args.row_stride;
  const S* b = args.b.at(first, 0);
  T* totals = args.totals;
  Vector<T> factors[kRows][kSteps];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kSteps; ++i) {
    factors[i / kSteps][i % kSteps] = *args.a.at(i / kSteps, first + i % kSteps);
  }
  for (int64_t c = 0; c < columns; c += kLanes<T>) {
    Vector<T> chains[kRows];
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      chains[i] = first == 0 ? T(0) : load(totals + i * row_stride + c);
    }
#pragma GCC unroll 8
    for (int k = 0; k < kSteps; ++k) {
      const Vector<T> values = load(b + k * b_stride + c, columns - c);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) chains[i] = fma(factors[i][k], values, chains[i]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) store(totals + i * row_stride + c, chains[i]);
  }
}

template <int kRows, class S>
void sum_streamed(const GemvArgs<S>& args) {
  constexpr int kSteps = kRows <= 2 ? 8 : 4;
  int64_t k = 0;
  for (; k + kSteps <= args.depth; k += kSteps) stream_rows<kRows, kSteps>(args, k);
  for (; k < args.depth; ++k) stream_rows<kRows, 1>(args, k);
}

// Lanes from `count` on repeat the last offset, so that they read nothing new.
template <int64_t kCount>
SAMEBITS_INLINE void fill_lane_offsets(int64_t (&offsets)[kCount], int64_t count, int64_t stride) {
  for (int lane = 0; lane < kCount; ++lane) offsets[lane] = lesser(lane, count - 1) * stride;
}

// The processor does not foresee reads across short rows, so the next rows are fetched in order,
// a square's worth at a time.
template <class S, class T = Compute<S>>
SAMEBITS_INLINE void prefetch_square(const S* from) {
#pragma GCC unroll 16
  for (int i = 0; i < kLanes<T> * kLanes<T>; i += kLineElements<S>)
    __builtin_prefetch(from + i, 0, 2);
}

// Two whole chains, which hide each other's latency. Two bfloat16s are transposed as one float, and
// then parted by a shift and a mask. The offsets must be even, and a's rows contiguous.
template <int kRows>
void sum_two_chains(const GemvArgs<BFloat16>& args, const BFloat16* b, const int64_t* offsets,
                    int64_t begin, float* totals) {
  constexpr int64_t kPairs = kLanes<float>;
  int64_t pair_offsets[kPairs];
  for (int lane = 0; lane < kPairs; ++lane) pair_offsets[lane] = offsets[lane] / 2;
  Floats chains[2 * kRows];
#pragma GCC unroll 8
  for (Floats& chain : chains) chain = 0.0F;
  for (int64_t k = begin; k < begin + kChainLength; k += 2 * kPairs) {
    Floats squares[2][kPairs];
    load_transposed(reinterpret_cast<const float*>(b + k), pair_offsets, squares[0]);
    load_transposed(reinterpret_cast<const float*>(b + k + kChainLength), pair_offsets, squares[1]);
#pragma GCC unroll 16
    for (int64_t pair = 0; pair < kPairs; ++pair) {
#pragma GCC unroll 8
      for (int i = 0; i < 2 * kRows; ++i) {
        const Ints both = to_bits(squares[i % 2][pair]);
        const float* a = args.a.at(i / 2, 0) + k + i % 2 * kChainLength + 2 * pair;
        chains[i] =
            fma(a[1], from_bits(both & ~0xffff), fma(a[0], from_bits(both << 16), chains[i]));
      }
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < 2 * kRows; ++i) {
    store(totals + i / 2 * args.row_stride + i % 2 * args.chain_stride, chains[i]);
  }
}

template <int kRows, class S, class T = Compute<S>>
void sum_transposed_chain(const GemvArgs<S>& args, const S* b, const int64_t* offsets,
                          int64_t begin, int64_t end, T* totals) {
  const StridedMatrix<T> a = args.a;
  Vector<T> chains[kRows];
#pragma GCC unroll 4
  for (Vector<T>& chain : chains) chain = T(0);
  int64_t k = begin;
  for (; k + kLanes<T> <= end; k += kLanes<T>) {
    Vector<T> square[kLanes<T>];
    load_transposed(b + k, offsets, square);
    if (args.b.column_stride < 4 * kChainLength) {
      prefetch_square(b + kLanes<T> * (args.b.column_stride + k));
    }
#pragma GCC unroll 16
    for (int step = 0; step < kLanes<T>; ++step) {
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) chains[i] = fma(*a.at(i, k + step), square[step], chains[i]);
    }
  }
  for (; k < end; ++k) {
    S values[kLanes<T>];
    for (int lane = 0; lane < kLanes<T>; ++lane) values[lane] = b[offsets[lane] + k];
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) chains[i] = fma(*a.at(i, k), load(values), chains[i]);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) store(totals + i * args.row_stride, chains[i]);
}

template <int kRows, class S, class T = Compute<S>>
void sum_transposed(const GemvArgs<S>& args) {
  int64_t offsets[kLanes<T>];
  for (int64_t c = 0; c < args.columns; c += kLanes<T>) {
    if (c == 0 || args.columns - c < kLanes<T>) {
      fill_lane_offsets(offsets, args.columns - c, args.b.column_stride);
    }
    T* totals = args.totals + c;
    int64_t k = 0;
    if constexpr (std::is_same_v<S, BFloat16>) {
      const bool has_pairs = args.a.column_stride == 1 && args.b.column_stride % 2 == 0 &&
                             reinterpret_cast<uintptr_t>(args.b.data) % sizeof(float) == 0;
      for (; has_pairs && k + 2 * kChainLength <= args.depth; k += 2 * kChainLength) {
        sum_two_chains<kRows>(args, args.b.at(0, c), offsets, k, totals);
        totals += 2 * args.chain_stride;
      }
    }
    for (; k < args.depth; k += kChainLength, totals += args.chain_stride) {
      sum_transposed_chain<kRows>(args, args.b.at(0, c), offsets, k,
                                  lesser(k + kChainLength, args.depth), totals);
    }
  }
}

// Up to four chains side by side, one element at a time. Only the last may be short.
template <class S, class T>
void sum_few_chains(const T* x, const S* y, int64_t depth, T* totals, int64_t stride) {
  const int64_t last = (depth - 1) / kChainLength;
  int64_t starts[kFewChains];
  fill_lane_offsets(starts, last + 1, kChainLength);
  T chains[kFewChains] = {};
  int64_t k = 0;
  for (const int64_t end : {depth - last * kChainLength, last == 0 ? 0 : kChainLength}) {
    for (; k < end; ++k) {
#pragma GCC unroll 4
      for (int i = 0; i < kFewChains; ++i) {
        chains[i] = spec::fma(x[starts[i] + k], spec::widen<T>(y[starts[i] + k]), chains[i]);
      }
    }
    if (starts[kFewChains - 1] == last * kChainLength)
      totals[last * stride] = chains[kFewChains - 1];
    fill_lane_offsets(starts, std::max<int64_t>(last, 1), kChainLength);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kFewChains - 1; ++i) {
    if (i < last) totals[i * stride] = chains[i];
  }
}

template <class S, class T>
void sum_dot(const T* x, const S* y, int64_t depth, T* totals, int64_t stride) {
  // The chains that would leave most lanes empty go with the short one.
  const int64_t rest = depth % (kLanes<T> * kChainLength);
  const int64_t whole = (rest <= kFewChains * kChainLength ? depth - rest : depth) / kChainLength;
  for (int64_t first = 0; first < whole; first += kLanes<T>) {
    int64_t offsets[kLanes<T>];
    fill_lane_offsets(offsets, whole - first, kChainLength);
    Vector<T> chains = T(0);
    for (int64_t k = first * kChainLength; k < (first + 1) * kChainLength; k += kLanes<T>) {
      const int64_t ahead = (first + kLanes<T>)*kChainLength + k % kChainLength * kLanes<T>;
      prefetch_square(x + ahead);
      prefetch_square(y + ahead);
      Vector<T> squares[2][kLanes<T>];
      load_transposed(x + k, offsets, squares[0]);
      load_transposed(y + k, offsets, squares[1]);
#pragma GCC unroll 16
      for (int step = 0; step < kLanes<T>; ++step) {
        chains = fma(squares[0][step], squares[1][step], chains);
      }
    }
    T lanes[kLanes<T>];
    store(lanes, chains);
    for (int64_t lane = 0; lane < lesser(kLanes<T>, whole - first); ++lane) {
      totals[(first + lane) * stride] = lanes[lane];
    }
  }
  const int64_t done = whole * kChainLength;
  if (done < depth)
    sum_few_chains(x + done, y + done, depth - done, totals + whole * stride, stride);
}

template <class S>
void sum_dots(const GemvArgs<S>& args) {
  for (int i = 0; i < args.rows; ++i) {
    for (int64_t c = 0; c < args.columns; ++c) {
      sum_dot(args.a.at(i, 0), args.b.at(0, c), args.depth, args.totals + i * args.row_stride + c,
              args.chain_stride);
    }
  }
}

template <int kRows, class S>
void sum_rows(const GemvArgs<S>& args) {
  if constexpr (kRows > 1) {
    if (args.rows < kRows) return sum_rows<kRows - 1>(args);
  }
  args.kind == GemvKind::streamed ? sum_streamed<kRows>(args) : sum_transposed<kRows>(args);
}

}  // namespace

template <class S>
void gemv_microkernel(const GemvArgs<S>& args) {
  args.kind == GemvKind::dots ? sum_dots(args) : sum_rows<kMaxGemvRows>(args);
}

SAMEBITS_INSTANTIATE_STORED(gemv_microkernel)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
