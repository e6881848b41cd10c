// Adding terms into destinations that an index chooses.
#pragma once

#include "spec/reduce.h"

namespace samebits {

// In each line, term i goes to destination index[i]; a negative index drops the term. Terms and
// destinations are runs of `width` adjacent elements. Each `along` has one dimension, and indices
// lie below out's size in it.
template <class T>
struct ScatterArgs {
  Lines<T> out;
  Lines<const T> source;
  Lines<const int64_t> index;
  int64_t width = 1;
  T scale = 1;
  // For a backend that can check them as it goes: it must fail unless each lies in out.
  bool checks_indices = false;
};

// The same after `out` is filled with zeros. The width and scale are 1, and no index is negative.
template <class T>
struct ScatterOntoZerosArgs {
  ScatterArgs<T> scatter;
};

namespace spec {

// A destination's new value. `terms` are the positions that chose it, ascending; without any, the
// destination is left alone.
template <class T>
SAMEBITS_INLINE T scattered_element(const T* source, int64_t stride, const int64_t* terms,
                                    int64_t count, T scale, T old) {
  ChainSum<T> sum;
  for (int64_t i = 0; i < count; ++i) sum.add(source[terms[i] * stride]);
  return sum.total() * scale + old;
}

}  // namespace spec

enum class Fold : std::uint8_t { sum, product, maximum, minimum };

// Any fold but the sum, from each line's indices in stable ascending order and the positions
// that they came from. A body for `for_each` over (line, sorted term, element of the run).
template <class T>
struct SortedScatter {
  Fold fold;
  Lines<T> out;
  Lines<const T> source;
  const int64_t* sorted;
  const int64_t* positions;
  int64_t width;

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t terms = source.along[0].size;
    const int64_t first = element / width;
    const int64_t line = first / terms;
    const int64_t index = sorted[first];
    // The first term of each destination does the work.
    if (index < 0 || (first % terms > 0 && sorted[first - 1] == index)) return;
    const T* from = source.line(line) + element % width;
    T& to = out.line(line)[index * out.along[0].stride + element % width];
    const auto for_each_term = [&](const auto& use) {
      for (int64_t i = first; i < (line + 1) * terms && sorted[i] == index; ++i) {
        use(from[positions[i] * source.along[0].stride]);
      }
    };
    if (fold == Fold::product) {
      using Rule = spec::UnboundedMultiplication<T>;
      spec::Chain<Rule> product;
      for_each_term([&](T term) { product.add(term); });
      to = static_cast<T>(Rule::combine(product.total(), to));
    } else {
      for_each_term([&](T term) {
        to = fold == Fold::maximum ? spec::maximum(to, term) : spec::minimum(to, term);
      });
    }
  }
};

// A maximum or minimum needs no order, and so no sort. A body for `for_each` over lines.
template <class T>
struct ExtremeScatter {
  bool largest;
  Lines<T> out;
  Lines<const T> source;
  Lines<const int64_t> index;
  int64_t width;

  SAMEBITS_INLINE void operator()(int64_t line) const {
    T* destinations = out.line(line);
    const T* terms = source.line(line);
    const int64_t* indices = index.line(line);
    const T direction = largest ? 1 : -1;
    for (int64_t i = 0; i < source.along[0].size; ++i) {
      const int64_t destination = indices[i * index.along[0].stride];
      if (destination < 0) continue;
      T* to = destinations + destination * out.along[0].stride;
      const T* from = terms + i * source.along[0].stride;
      for (int64_t c = 0; c < width; ++c) {
        to[c] = direction * spec::maximum(direction * to[c], direction * from[c]);
      }
    }
  }
};

// A scatter sum whose terms are rows of a table, each times a weight, and are grouped already. It
// never holds those terms. A body for `for_each` over (destination, strip of columns).
template <class T>
struct WeightedRowSums {
  static constexpr int kStrip = 256 / sizeof(T);
  static constexpr int kTermsAhead = 8;

  const int64_t* bounds;  // destination i has the terms from bounds[i] up to bounds[i + 1]
  const int64_t* rows;
  int64_t total_terms;
  const T* weights;  // optional
  const T* table;
  int64_t width;  // of the table and the output, which are contiguous
  T* out;

  SAMEBITS_INLINE int64_t strips() const { return ceil_div(width, kStrip); }

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t destination = element / strips();
    const int64_t column = element % strips() * kStrip;
    // A strip of a known width stays in registers.
    if (column + kStrip <= width) return sum_strip(destination, column, kStrip);
    if (column + kStrip / 2 == width) return sum_strip(destination, column, kStrip / 2);
    if (column + kStrip / 4 == width) return sum_strip(destination, column, kStrip / 4);
    sum_strip(destination, column, width - column);
  }

  SAMEBITS_INLINE void sum_strip(int64_t destination, int64_t column, int64_t count) const {
    const int64_t begin = bounds[destination];
    const int64_t end = bounds[destination + 1];
    T* to = out + destination * width + column;
    if (end - begin <= kChainLength) return sum_chain(begin, end, column, count, to);
    spec::ChainSum<T> sums[kStrip];
    for (int64_t first = begin; first < end; first += kChainLength) {
      const int64_t terms = lesser(kChainLength, end - first);
      sum_chain(first, first + terms, column, count, to);
      for (int64_t c = 0; c < count; ++c) sums[c].add_run(to[c], terms);
    }
    for (int64_t c = 0; c < count; ++c) to[c] = sums[c].total();
  }

  SAMEBITS_INLINE void sum_chain(int64_t begin, int64_t end, int64_t column, int64_t count,
                                 T* to) const {
    T chains[kStrip] = {};
    for (int64_t i = begin; i < end; ++i) {
      const T* row = table + rows[i] * width + column;
#ifndef __CUDA_ARCH__
      const T* later = table + rows[lesser(i + kTermsAhead, total_terms - 1)] * width + column;
      for (int64_t c = 0; c < count; c += kStrip / 4) __builtin_prefetch(later + c);
#endif
      const T weight = weights == nullptr ? 1 : weights[i];
      for (int64_t c = 0; c < count; ++c) chains[c] += row[c] * weight;
    }
    for (int64_t c = 0; c < count; ++c) to[c] = chains[c] + T(0);
  }
};

}  // namespace samebits
