// The last step of a variance: the division, and a second measurement in float64 of each line whose
// squares left the range, or drowned in the rounding error of its mean.
#pragma once

#include "spec/reduce.h"

namespace samebits {

// Of some terms, each less the first of its line.
struct Moments {
  double mean;
  double squares;
};

// The sums that were taken in T, with one element for each line.
template <class T>
struct SpreadOfLines {
  Lines<const T> x;
  int64_t length;
  T* means;
  T* squares;
  Moments* blocks = nullptr;  // [line, block], or null if a line is one block

  SAMEBITS_INLINE int64_t blocks_in_line() const { return ceil_div(length, kSumBlock); }

  SAMEBITS_INLINE bool is_doubtful(int64_t line) const {
    // A smaller deviation can be moved beyond the tolerance by the mean's rounding errors.
    const T noise = means[line] * static_cast<T>(sizeof(T) == 4 ? 0x1p-10 : 0x1p-28);
    const T least = static_cast<T>(length) * (noise * noise + 64 * spec::kSmallestNormal<T>);
    return length > 0 && !(squares[line] > least && squares[line] < kInfinity);
  }

  // A power of two that brings the squares of float64 terms into range.
  SAMEBITS_INLINE double scale(int64_t line) const {
    if (sizeof(T) == 4) return 1;
    if (!(squares[line] < kInfinity)) return 0x1p-600;
    return spec::abs(means[line]) < 0x1p-400 ? 0x1p600 : 1;
  }

  SAMEBITS_HOST_DEVICE Moments measure(int64_t line, int64_t block) const {
    const T* terms = x.line(line);
    const int64_t first = block * kSumBlock;
    const int64_t end = lesser(first + kSumBlock, length);
    if (x.along.rank != 1) {
      return moments_of(line, first, end, [&](int64_t i) { return terms[x.along.offset(i)]; });
    }
    const int64_t stride = x.along[0].stride;
    return moments_of(line, first, end, [&](int64_t i) { return terms[i * stride]; });
  }

  template <class Read>
  SAMEBITS_INLINE Moments moments_of(int64_t line, int64_t first, int64_t end,
                                     const Read& read) const {
    const T origin = read(0);
    Moments moments{0, 0};
    // Most doubtful lines are constant, and end here.
    int64_t varying = first;
    while (varying < end && read(varying) - origin == 0) ++varying;
    if (varying == end) return moments;
    const double factor = scale(line);
    const auto term = [&](int64_t i) { return read(i) * factor - origin * factor; };
    for (int64_t i = varying; i < end; ++i) moments.mean += term(i);
    moments.mean /= static_cast<double>(end - first);
    for (int64_t i = first; i < end; ++i) {
      const double deviation = term(i) - moments.mean;
      moments.squares += deviation * deviation;
    }
    return moments;
  }
};

// A body for `for_each` over (line, block).
template <class T>
struct MeasureBlocks : SpreadOfLines<T> {
  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t line = element / this->blocks_in_line();
    if (!this->is_doubtful(line)) return;
    this->blocks[element] = this->measure(line, element % this->blocks_in_line());
  }
};

// Replaces each line's squares with its variance or deviation. A body for `for_each` over lines.
template <class T>
struct FinishVariance : SpreadOfLines<T> {
  double freedom;
  bool root;

  SAMEBITS_INLINE void operator()(int64_t line) const {
    const T variance = this->squares[line] / static_cast<T>(freedom);
    const T plain = root ? spec::sqrt(variance) : variance;
    this->squares[line] = this->is_doubtful(line) ? remeasured(line, plain) : plain;
  }

  // Also replaces a mean that overflowed.
  SAMEBITS_OUTLINED T remeasured(int64_t line, T plain) const {
    const Moments moments = whole(line);
    const double scale = this->scale(line);
    const double mean = (moments.mean + this->x.line(line)[0] * scale) / scale;
    T& plain_mean = this->means[line];
    if (!spec::is_finite(plain_mean) && spec::is_finite(mean)) plain_mean = static_cast<T>(mean);
    const double variance = moments.squares / freedom;
    const double accurate = root ? spec::sqrt(variance) / scale : variance / scale / scale;
    return spec::corrected(plain, static_cast<T>(accurate));
  }

  // Merges the blocks from left to right (Chan, Golub and LeVeque, 1979).
  SAMEBITS_HOST_DEVICE Moments whole(int64_t line) const {
    if (this->blocks == nullptr) return this->measure(line, 0);
    const Moments* parts = this->blocks + line * this->blocks_in_line();
    Moments total = parts[0];
    for (int64_t block = 1; block < this->blocks_in_line(); ++block) {
      const auto before = static_cast<double>(block * kSumBlock);
      const auto all = static_cast<double>(lesser((block + 1) * kSumBlock, this->length));
      const double gap = parts[block].mean - total.mean;
      const double step = gap * ((all - before) / all);
      total = {total.mean + step, total.squares + parts[block].squares + gap * step * before};
    }
    return total;
  }
};

}  // namespace samebits
