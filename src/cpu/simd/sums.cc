// The inner loops of cpu/reduce.cc and cpu/scatter.cc.
//
// A lane sum has 32 logical lanes, whatever the vector width. Adjacent terms fill those lanes with
// a few vectors; adjacent lines instead get one column each, and keep their 32 lanes in memory.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

template <class T>
constexpr int kLaneVectors = kSumLanes / kLanes<T>;
constexpr int64_t kRowsAhead = 6;

template <Term kTerm, class T, class S>
SAMEBITS_INLINE Vector<T> add_term(Vector<T> lane, const S* x, const S* y,
                                   std::type_identity_t<Vector<T>> centre, int64_t count) {
  const Vector<T> value = load(x, count);
  if constexpr (kTerm == Term::value) return lane + value;
  if constexpr (kTerm == Term::factor) return lane * value;
  if constexpr (kTerm == Term::magnitude) return lane + abs(value);
  const Vector<T> centred = value - centre;
  return fma(centred, kTerm == Term::square ? centred : load(y, count), lane);
}

template <Term kTerm, class T>
T sum_block_of(const T* x, const T* y, T centre, int64_t count) {
  constexpr bool kMultiplies = kTerm == Term::factor;
  Vector<T> lanes[kLaneVectors<T>];
#pragma GCC unroll 16
  for (Vector<T>& vector : lanes) vector = T(kMultiplies ? 1 : 0);
  int64_t i = 0;
  while (i + kSumLanes <= count) {
#pragma GCC unroll 16
    for (Vector<T>& vector : lanes) {
      vector = add_term<kTerm>(vector, x + i, y + i, centre, kLanes<T>);
      i += kLanes<T>;
    }
  }
#pragma GCC unroll 16
  for (Vector<T>& vector : lanes) {
    if (i < count) {
      vector = select(first_lanes<T>(lesser(count - i, kLanes<T>)),
                      add_term<kTerm>(vector, x + i, y + i, centre, count - i), vector);
    }
    i += kLanes<T>;
  }
#pragma GCC unroll 4
  for (int half = kLaneVectors<T> / 2; half > 0; half /= 2) {
#pragma GCC unroll 4
    for (int v = 0; v < half; ++v) {
      lanes[v] = kMultiplies ? lanes[v] * lanes[v + half] : lanes[v] + lanes[v + half];
    }
  }
  T last[kLanes<T>];
  store(last, lanes[0]);
#pragma GCC unroll 4
  for (int half = kLanes<T> / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
    for (int lane = 0; lane < half; ++lane) {
      last[lane] = kMultiplies ? last[lane] * last[lane + half] : last[lane] + last[lane + half];
    }
  }
  return kMultiplies ? last[0] : last[0] + T(0);
}

template <Term kTerm, class S, class T>
void sum_columns_of(OffsetRows<const S> x, OffsetRows<const S> y, const T* centres, int64_t rows,
                    int64_t columns, T* out) {
  Vector<T> lanes[kSumLanes][kMaxColumnSums / kLanes<T>];
  Vector<T> centre[kMaxColumnSums / kLanes<T>];
  const int64_t vectors = ceil_div(columns, kLanes<T>);
  for (int64_t v = 0; v < vectors; ++v) {
    centre[v] = centres == nullptr ? T(0) : load(centres + v * kLanes<T>, columns - v * kLanes<T>);
  }
  for (int64_t r = 0; r < rows; ++r) {
    Vector<T>* lane = lanes[r % kSumLanes];
    // Rows may lie in different pages, where the hardware would not look ahead.
    const int64_t later = lesser(r + kRowsAhead, rows - 1);
    for (int64_t c = 0; c < columns; c += kLineElements<S>) {
      __builtin_prefetch(x[later] + c);
      if constexpr (kTerm == Term::product) __builtin_prefetch(y[later] + c);
    }
    for (int64_t v = 0, c = 0; v < vectors; ++v, c += kLanes<T>) {
      const Vector<T> before = r < kSumLanes ? T(0) : lane[v];
      lane[v] = add_term<kTerm>(before, x[r] + c, y[r] + c, centre[v], columns - c);
    }
  }
  for (int64_t half = kSumLanes / 2, used = lesser(rows, kSumLanes); half > 0; half /= 2) {
    for (int64_t i = 0; i + half < used; ++i) {
      for (int64_t v = 0; v < vectors; ++v) lanes[i][v] = lanes[i][v] + lanes[i + half][v];
    }
    used = lesser(used, half);
  }
  for (int64_t v = 0, c = 0; v < vectors; ++v, c += kLanes<T>) {
    store(out + c, rows == 0 ? T(0) : lanes[0][v] + T(0), columns - c);
  }
}

template <class T>
T sum_node(Term term, const T* x, const T* y, T centre, int64_t count, int64_t child) {
  if (child == 1) return sum_block(term, x, y, centre, count);
  T totals[kSumBlock];
  int64_t children = 0;
  for (int64_t at = 0; at < count; at += child) {
    totals[children++] =
        sum_node(term, x + at, y + at, centre, lesser(child, count - at), child / kSumBlock);
  }
  return sum_block(term == Term::factor ? term : Term::value, totals, totals, T(0), children);
}

}  // namespace

template <class T>
T sum_block(Term term, const T* x, const T* y, T centre, int64_t count) {
  switch (term) {
    case Term::magnitude: return sum_block_of<Term::magnitude>(x, x, centre, count);
    case Term::square: return sum_block_of<Term::square>(x, x, centre, count);
    case Term::product: return sum_block_of<Term::product>(x, y, centre, count);
    case Term::factor: return sum_block_of<Term::factor>(x, x, centre, count);
    default: return sum_block_of<Term::value>(x, x, centre, count);
  }
}

template <class S>
void sum_columns(Term term, OffsetRows<const S> x, OffsetRows<const S> y, const Compute<S>* centres,
                 int64_t rows, int64_t columns, Compute<S>* out) {
  switch (term) {
    case Term::magnitude: return sum_columns_of<Term::magnitude>(x, x, centres, rows, columns, out);
    case Term::square: return sum_columns_of<Term::square>(x, x, centres, rows, columns, out);
    case Term::product: return sum_columns_of<Term::product>(x, y, centres, rows, columns, out);
    default: return sum_columns_of<Term::value>(x, x, centres, rows, columns, out);
  }
}

template <class T>
T sum_adjacent(Term term, const T* x, const T* y, int64_t count, T centre) {
  if (count <= kSumBlock) return sum_block(term, x, y, centre, count);
  int64_t child = kSumBlock;
  while (child * kSumBlock < count) child *= kSumBlock;
  return sum_node(term, x, y, centre, count, child);
}

template <class T>
T product_of(const T* x, int64_t count) {
  return sum_adjacent(Term::factor, x, x, count);
}

template <class T>
void chain_rows(const T* source, int64_t stride, const int64_t* terms, int64_t count,
                int64_t columns, T* out) {
  constexpr int kVectors = 4;
  int64_t c = 0;
  for (; c + kVectors * kLanes<T> <= columns; c += kVectors * kLanes<T>) {
    Vector<T> chains[kVectors] = {T(0), T(0), T(0), T(0)};
    for (int64_t i = 0; i < count; ++i) {
      const T* row = source + terms[i] * stride + c;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) chains[v] = chains[v] + load(row + v * kLanes<T>);
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) store(out + c + v * kLanes<T>, chains[v]);
  }
  for (; c < columns; c += kLanes<T>) {
    Vector<T> chain = T(0);
    for (int64_t i = 0; i < count; ++i) {
      chain = chain + load(source + terms[i] * stride + c, columns - c);
    }
    store(out + c, chain, columns - c);
  }
}

SAMEBITS_INSTANTIATE(sum_block)
SAMEBITS_INSTANTIATE_STORED(sum_columns)
SAMEBITS_INSTANTIATE(product_of)
SAMEBITS_INSTANTIATE(sum_adjacent)
SAMEBITS_INSTANTIATE(chain_rows)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
