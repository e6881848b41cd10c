// The chains of a product with few rows. One chain cannot fill a vector, so the lanes hold
// neighbouring columns or, where those are few too, consecutive chains.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

// Adds rows [first, first + kSteps) of b to the chains, which wait in memory between calls.
template <int kRows, int kSteps>
SAMEBITS_INLINE void stream_rows(const GemvArgs& strip, int64_t first) {
  const int64_t columns = strip.columns;
  const int64_t b_stride = strip.b.row_stride;
  const int64_t row_stride = strip.row_stride;
  const float* b = strip.b.at(first, 0);
  float* totals = strip.totals;
  Floats factors[kRows][kSteps];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kSteps; ++i) {
    factors[i / kSteps][i % kSteps] = *strip.a.at(i / kSteps, first + i % kSteps);
  }
  for (int64_t c = 0; c < columns; c += kLanes) {
    Floats chains[kRows];
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      chains[i] = first == 0 ? 0.0F : load(totals + i * row_stride + c);
    }
#pragma GCC unroll 8
    for (int k = 0; k < kSteps; ++k) {
      const Floats values = load(b + k * b_stride + c, columns - c);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) chains[i] = fma(factors[i][k], values, chains[i]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) store(totals + i * row_stride + c, chains[i]);
  }
}

template <int kRows>
void sum_streamed(const GemvArgs& strip) {
  constexpr int kSteps = kRows <= 2 ? 8 : 4;
  int64_t k = 0;
  for (; k + kSteps <= strip.depth; k += kSteps) stream_rows<kRows, kSteps>(strip, k);
  for (; k < strip.depth; ++k) stream_rows<kRows, 1>(strip, k);
}

// Lanes from `count` on repeat the last offset, so that they read nothing new.
SAMEBITS_INLINE void fill_lane_offsets(int64_t (&offsets)[kLanes], int64_t count, int64_t stride) {
  for (int lane = 0; lane < kLanes; ++lane) offsets[lane] = lesser(lane, count - 1) * stride;
}

// The processor does not foresee reads across short rows, so the next rows are fetched in order,
// a square's worth at a time.
SAMEBITS_INLINE void prefetch_square(const float* from) {
#pragma GCC unroll 16
  for (int i = 0; i < kLanes * kLanes; i += kMaxLanes) __builtin_prefetch(from + i, 0, 2);
}

template <int kRows>
void sum_transposed_chain(const GemvArgs& strip, const float* b, const int64_t* offsets, int64_t begin,
                          int64_t end, float* totals) {
  const StridedMatrix a = strip.a;
  Floats chains[kRows];
#pragma GCC unroll 4
  for (Floats& chain : chains) chain = 0.0F;
  int64_t k = begin;
  for (; k + kLanes <= end; k += kLanes) {
    Floats square[kLanes];
    load_square(b + k, offsets, square);
    if (strip.b.column_stride < 4 * kChainLength) {
      prefetch_square(b + kLanes * (strip.b.column_stride + k));
    }
#pragma GCC unroll 16
    for (int step = 0; step < kLanes; ++step) {
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) chains[i] = fma(*a.at(i, k + step), square[step], chains[i]);
    }
  }
  for (; k < end; ++k) {
    float values[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) values[lane] = b[offsets[lane] + k];
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) chains[i] = fma(*a.at(i, k), load(values), chains[i]);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) store(totals + i * strip.row_stride, chains[i]);
}

template <int kRows>
void sum_transposed(const GemvArgs& strip) {
  int64_t offsets[kLanes];
  for (int64_t c = 0; c < strip.columns; c += kLanes) {
    if (c == 0 || c + kLanes > strip.columns) {
      fill_lane_offsets(offsets, strip.columns - c, strip.b.column_stride);
    }
    float* totals = strip.totals + c;
    for (int64_t k = 0; k < strip.depth; k += kChainLength, totals += strip.chain_stride) {
      sum_transposed_chain<kRows>(strip, strip.b.at(0, c), offsets, k,
                                  lesser(k + kChainLength, strip.depth), totals);
    }
  }
}

void sum_dot(const float* x, const float* y, int64_t depth, float* totals, int64_t stride) {
  const int64_t whole = depth / kChainLength;
  for (int64_t first = 0; first < whole; first += kLanes) {
    int64_t offsets[kLanes];
    fill_lane_offsets(offsets, whole - first, kChainLength);
    Floats chains = 0.0F;
    for (int64_t k = first * kChainLength; k < (first + 1) * kChainLength; k += kLanes) {
      const int64_t ahead = (first + kLanes) * kChainLength + k % kChainLength * kLanes;
      prefetch_square(x + ahead);
      prefetch_square(y + ahead);
      Floats squares[2][kLanes];
      load_square(x + k, offsets, squares[0]);
      load_square(y + k, offsets, squares[1]);
#pragma GCC unroll 16
      for (int step = 0; step < kLanes; ++step) {
        chains = fma(squares[0][step], squares[1][step], chains);
      }
    }
    float lanes[kLanes];
    store(lanes, chains);
    for (int64_t lane = 0; lane < lesser(kLanes, whole - first); ++lane) {
      totals[(first + lane) * stride] = lanes[lane];
    }
  }
  float last = 0;
  for (int64_t k = whole * kChainLength; k < depth; ++k) last = spec::fma(x[k], y[k], last);
  if (depth % kChainLength != 0) totals[whole * stride] = last;
}

void sum_dots(const GemvArgs& strip) {
  for (int i = 0; i < strip.rows; ++i) {
    for (int64_t c = 0; c < strip.columns; ++c) {
      sum_dot(strip.a.at(i, 0), strip.b.at(0, c), strip.depth,
              strip.totals + i * strip.row_stride + c, strip.chain_stride);
    }
  }
}

template <int kRows>
void sum_rows(const GemvArgs& strip) {
  if constexpr (kRows > 1) {
    if (strip.rows < kRows) return sum_rows<kRows - 1>(strip);
  }
  strip.kind == GemvKind::streamed ? sum_streamed<kRows>(strip) : sum_transposed<kRows>(strip);
}

}  // namespace

void gemv_microkernel(const GemvArgs& strip) {
  strip.kind == GemvKind::dots ? sum_dots(strip) : sum_rows<kMaxGemvRows>(strip);
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
