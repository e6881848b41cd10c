// Lane sums along and across vectors, and chains down the rows of a scatter.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

constexpr int kLaneVectors = kSumLanes / kLanes;
constexpr int64_t kRowsAhead = 6;

template <Term kTerm>
SAMEBITS_INLINE Floats add_term(Floats lane, const float* x, const float* y, Floats centre,
                                int64_t count) {
  const Floats value = load(x, count);
  if constexpr (kTerm == Term::value) return lane + value;
  if constexpr (kTerm == Term::magnitude) return lane + abs(value);
  const Floats centred = value - centre;
  return fma(centred, kTerm == Term::square ? centred : load(y, count), lane);
}

template <Term kTerm>
float sum_block_of(const float* x, const float* y, float centre, int64_t count) {
  Floats lanes[kLaneVectors];
#pragma GCC unroll 8
  for (Floats& vector : lanes) vector = 0.0F;
  int64_t i = 0;
  while (i + kSumLanes <= count) {
#pragma GCC unroll 8
    for (Floats& vector : lanes) {
      vector = add_term<kTerm>(vector, x + i, y + i, centre, kLanes);
      i += kLanes;
    }
  }
#pragma GCC unroll 8
  for (Floats& vector : lanes) {
    if (i < count) {
      vector = select(first_lanes(lesser(count - i, kLanes)),
                      add_term<kTerm>(vector, x + i, y + i, centre, count - i), vector);
    }
    i += kLanes;
  }
#pragma GCC unroll 4
  for (int half = kLaneVectors / 2; half > 0; half /= 2) {
#pragma GCC unroll 4
    for (int v = 0; v < half; ++v) lanes[v] = lanes[v] + lanes[v + half];
  }
  float last[kLanes];
  store(last, lanes[0]);
#pragma GCC unroll 4
  for (int half = kLanes / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
    for (int lane = 0; lane < half; ++lane) last[lane] += last[lane + half];
  }
  return last[0] + 0.0F;
}

template <Term kTerm>
void sum_columns_of(OffsetRows<const float> x, OffsetRows<const float> y, const float* centres,
                    int64_t rows, int64_t columns, float* out) {
  Floats lanes[kSumLanes][kMaxColumnSums / kLanes];
  Floats centre[kMaxColumnSums / kLanes];
  const int64_t vectors = ceil_div(columns, kLanes);
  for (int64_t v = 0; v < vectors; ++v) {
    centre[v] = centres == nullptr ? 0.0F : load(centres + v * kLanes, columns - v * kLanes);
  }
  for (int64_t r = 0; r < rows; ++r) {
    Floats* lane = lanes[r % kSumLanes];
    // Rows may lie in different pages, where the hardware would not look ahead.
    const int64_t later = lesser(r + kRowsAhead, rows - 1);
    for (int64_t c = 0; c < columns; c += kMaxLanes) {
      __builtin_prefetch(x[later] + c);
      if constexpr (kTerm == Term::product) __builtin_prefetch(y[later] + c);
    }
    for (int64_t v = 0, c = 0; v < vectors; ++v, c += kLanes) {
      const Floats before = r < kSumLanes ? 0.0F : lane[v];
      lane[v] = add_term<kTerm>(before, x[r] + c, y[r] + c, centre[v], columns - c);
    }
  }
  for (int64_t half = kSumLanes / 2, used = lesser(rows, kSumLanes); half > 0; half /= 2) {
    for (int64_t i = 0; i + half < used; ++i) {
      for (int64_t v = 0; v < vectors; ++v) lanes[i][v] = lanes[i][v] + lanes[i + half][v];
    }
    used = lesser(used, half);
  }
  for (int64_t v = 0, c = 0; v < vectors; ++v, c += kLanes) {
    store(out + c, rows == 0 ? 0.0F : lanes[0][v] + 0.0F, columns - c);
  }
}

float sum_node(Term term, const float* x, const float* y, float centre, int64_t count,
               int64_t child) {
  if (child == 1) return sum_block(term, x, y, centre, count);
  float totals[kSumBlock];
  int64_t children = 0;
  for (int64_t at = 0; at < count; at += child) {
    totals[children++] =
        sum_node(term, x + at, y + at, centre, lesser(child, count - at), child / kSumBlock);
  }
  return sum_block(Term::value, totals, totals, 0, children);
}

}  // namespace

float sum_block(Term term, const float* x, const float* y, float centre, int64_t count) {
  switch (term) {
    case Term::magnitude: return sum_block_of<Term::magnitude>(x, x, centre, count);
    case Term::square: return sum_block_of<Term::square>(x, x, centre, count);
    case Term::product: return sum_block_of<Term::product>(x, y, centre, count);
    default: return sum_block_of<Term::value>(x, x, centre, count);
  }
}

void sum_columns(Term term, OffsetRows<const float> x, OffsetRows<const float> y,
                 const float* centres, int64_t rows, int64_t columns, float* out) {
  switch (term) {
    case Term::magnitude: return sum_columns_of<Term::magnitude>(x, x, centres, rows, columns, out);
    case Term::square: return sum_columns_of<Term::square>(x, x, centres, rows, columns, out);
    case Term::product: return sum_columns_of<Term::product>(x, y, centres, rows, columns, out);
    default: return sum_columns_of<Term::value>(x, x, centres, rows, columns, out);
  }
}

float sum_adjacent(Term term, const float* x, const float* y, int64_t count, float centre) {
  if (count <= kSumBlock) return sum_block(term, x, y, centre, count);
  int64_t child = kSumBlock;
  while (child * kSumBlock < count) child *= kSumBlock;
  return sum_node(term, x, y, centre, count, child);
}

void chain_rows(const float* source, int64_t stride, const int64_t* terms, int64_t count,
                int64_t columns, float* out) {
  constexpr int kVectors = 4;
  int64_t c = 0;
  for (; c + kVectors * kLanes <= columns; c += kVectors * kLanes) {
    Floats chains[kVectors] = {0.0F, 0.0F, 0.0F, 0.0F};
    for (int64_t i = 0; i < count; ++i) {
      const float* row = source + terms[i] * stride + c;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) chains[v] = chains[v] + load(row + v * kLanes);
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) store(out + c + v * kLanes, chains[v]);
  }
  for (; c < columns; c += kLanes) {
    Floats chain = 0.0F;
    for (int64_t i = 0; i < count; ++i) {
      chain = chain + load(source + terms[i] * stride + c, columns - c);
    }
    store(out + c, chain, columns - c);
  }
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
