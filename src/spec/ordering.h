// Sorting and selection, and the bodies for `for_each` that they and the rarer scans are built
// from.
#pragma once

#include "spec/reduce.h"

namespace samebits {

// Integers in the order of contiguous floats. The zeros share a key, and so do all NaNs, which
// come last.
template <class T>
struct SortKeys {
  using Key = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

  const T* x;
  Key* keys;

  static SAMEBITS_INLINE Key of(T value) {
    // Signs are unpredictable, so nothing here branches.
    const Key infinity = bit_cast<Key>(T{kInfinity});
    const Key magnitude = bit_cast<Key>(spec::abs(value));
    const Key sign = bit_cast<Key>(value) >> (8 * sizeof(T) - 1);
    return magnitude > infinity ? infinity + 1 : (magnitude ^ sign) - sign;
  }

  SAMEBITS_INLINE void operator()(int64_t i) const { keys[i] = of(x[i]); }
};

// Contiguous lines that are not empty, of integers or of floats in the order of their keys.
template <class T>
struct OrderedLines {
  const T* x;
  int64_t lines;
  int64_t length;
};

// The first `count` positions of each line's stable order.
template <class T>
struct SortArgs {
  OrderedLines<T> in;
  bool descending;
  int64_t count;
  int64_t* positions;
};

enum class Statistic : std::uint8_t {
  rank,               // counted from 0
  median,             // the lower one, or NaN if there is one
  median_of_numbers,  // NaN only if there is nothing else
  mode,               // the smallest of the most frequent
};

// The first position in each line that holds its statistic.
template <class T>
struct StatisticArgs {
  OrderedLines<T> in;
  Statistic statistic;
  int64_t rank;
  int64_t* positions;
};

// The bin of each contiguous value, of `bins` equal ones from `low` to `high`, or `bins` outside.
template <class T>
struct BinOf {
  const T* x;
  T low;
  T high;
  int64_t bins;
  int64_t* out;

  SAMEBITS_INLINE void operator()(int64_t i) const {
    const T place = (x[i] - low) * static_cast<T>(bins) / (high - low);
    out[i] = x[i] >= low && x[i] <= high ? lesser(spec::saturate_to_int64(place), bins - 1) : bins;
  }
};

// Binary search in the order of the keys, over contiguous values. Each `values_each` of them share
// a row of the sequences.
template <class T>
struct SearchSorted {
  const T* sequences;
  int64_t length;
  const T* values;
  int64_t values_each;
  bool right;
  int64_t* positions;

  SAMEBITS_INLINE void operator()(int64_t i) const {
    const T* sequence = sequences + i / values_each * length;
    const auto least = SortKeys<T>::of(values[i]) + (right ? 1 : 0);
    int64_t begin = 0;
    for (int64_t end = length; begin < end;) {
      const int64_t middle = begin + (end - begin) / 2;
      const bool is_before = SortKeys<T>::of(sequence[middle]) < least;
      begin = is_before ? middle + 1 : begin;
      end = is_before ? end : middle;
    }
    positions[i] = begin;
  }
};

// The position of the extreme so far, along each contiguous row. As in PyTorch, the latest of equal
// values wins.
template <class T>
struct RunningExtreme {
  bool largest;
  int64_t length;
  const T* x;
  int64_t* positions;

  SAMEBITS_INLINE void operator()(int64_t row) const {
    const T* values = x + row * length;
    for (int64_t i = 0, best = 0; i < length; ++i) {
      const bool reaches = largest ? values[i] >= values[best] : values[i] <= values[best];
      if (reaches || spec::is_nan(values[i])) best = i;
      positions[row * length + i] = best;
    }
  }
};

// In place, along each contiguous row.
struct RunningLogSum {
  int64_t length;
  double* x;

  SAMEBITS_INLINE void operator()(int64_t row) const {
    double* values = x + row * length;
    for (int64_t i = 1; i < length; ++i)
      values[i] = spec::wide::logaddexp(values[i - 1], values[i]);
  }
};

}  // namespace samebits
