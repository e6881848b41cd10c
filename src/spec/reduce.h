// Reductions and scans over any dimensions.
#pragma once

#include "spec/map.h"
#include "spec/unbounded.h"

namespace samebits {

// A tensor seen as lines: `lines` finds each line's start, and `along` the elements in it.
template <class T>
struct Lines {
  T* data = nullptr;
  Layout lines;
  Layout along;

  SAMEBITS_INLINE T* line(int64_t index) const { return data + lines.offset(index); }
};

// The dimensions in `mask` run along the lines.
template <class T>
Lines<T> lines_of(const View<T>& view, uint32_t mask) {
  return {view.data, view.layout.subset(~mask).merged(), view.layout.subset(mask).merged()};
}

// Spreads one value for each line over a tensor of the given shape.
template <class T>
View<T> per_line(T* values, Layout shape, uint32_t dims) {
  for (int d = 0; d < shape.rank; ++d) {
    if ((dims >> d & 1) != 0) shape[d].size = 1;
  }
  return {values, shape.packed()};
}

enum class Term : std::uint8_t {
  value,      // x
  magnitude,  // |x|
  square,     // (x - centre)^2
  product,    // (x - centre) * y
  factor,     // x, multiplied instead of added
  // The same, corrected where a partial product leaves the range.
  unbounded_factor,
};

// One lane sum for each line. `centre` (null for zero) and `out` hold one element a line. Factors
// must be float32 or float64.
template <class S>
struct SumArgs {
  Term term;
  Lines<const S> x;
  Lines<const S> y;
  const Compute<S>* centre;
  Compute<S>* out;
};

// Each sum over `divisor`, and then its square root if `root` is set. The term is no factor.
template <class S>
struct ScaledSumArgs {
  SumArgs<S> sum;
  Compute<S> divisor;
  bool root;
};

// The largest or smallest element of each line, and where `index` is not null its position.
template <class T>
struct ExtremeArgs {
  bool largest;
  Lines<const T> x;
  T* out;
  int64_t* index;
};

// Element i of a line becomes the chain sum, or product, of elements 0 to i.
template <class T>
struct ScanArgs {
  bool multiply;
  Lines<const T> x;
  Lines<T> out;
  bool unbounded = false;  // corrects a result if a partial one left the range
};

namespace spec {

template <class Rule, class T>
SAMEBITS_HOST_DEVICE T product_of_line(const Lines<const T>& x, int64_t line) {
  const T* factors = x.line(line);
  return static_cast<T>(lane_fold<Rule>(x.along.count(), [&](typename Rule::Value lane, int64_t i) {
    return Rule::combine(lane, factors[x.along.offset(i)]);
  }));
}

template <class S, class T = Compute<S>>
SAMEBITS_HOST_DEVICE T sum_of_line(const SumArgs<S>& args, int64_t line) {
  if constexpr (std::is_same_v<S, T>) {
    if (args.term == Term::factor) return product_of_line<Multiplication<T>>(args.x, line);
    if (args.term == Term::unbounded_factor) {
      return product_of_line<UnboundedMultiplication<T>>(args.x, line);
    }
  }
  const int64_t count = args.x.along.count();
  const S* x = args.x.line(line);
  const S* y = args.y.line(line);
  const T centre = args.centre == nullptr ? 0 : args.centre[line];
  return lane_fold<Addition<T>>(count, [&](T lane, int64_t i) {
    const T value = widen<T>(x[args.x.along.offset(i)]);
    switch (args.term) {
      case Term::magnitude: return lane + abs(value);
      case Term::square: return fma(value - centre, value - centre, lane);
      case Term::product: return fma(value - centre, widen<T>(y[args.y.along.offset(i)]), lane);
      default: return lane + value;
    }
  });
}

// Whether a later element takes over as the largest: the first NaN wins, and the first of equals.
template <class T>
SAMEBITS_INLINE bool displaces(T later, T best) {
  return !(later <= best) && !is_nan(best);
}

// Lines must not be empty. Without an index, the two zeros are ordered as in `maximum`.
template <class T>
SAMEBITS_HOST_DEVICE void extreme_of_line(const ExtremeArgs<T>& args, int64_t line) {
  const T* x = args.x.line(line);
  const T direction = args.largest ? 1 : -1;
  T best = direction * x[0];
  int64_t where = 0;
  for (int64_t i = 1, count = args.x.along.count(); i < count; ++i) {
    const T value = direction * x[args.x.along.offset(i)];
    if (args.index == nullptr) {
      best = maximum(best, value);
    } else if (displaces(value, best)) {
      best = value;
      where = i;
    }
  }
  args.out[line] = direction * best;
  if (args.index != nullptr) args.index[line] = where;
}

template <class Rule, class T>
SAMEBITS_HOST_DEVICE void scan_line(const ScanArgs<T>& args, int64_t line) {
  const T* x = args.x.line(line);
  T* out = args.out.line(line);
  Chain<Rule> chain;
  for (int64_t i = 0, count = args.x.along.count(); i < count; ++i) {
    chain.add(x[args.x.along.offset(i)]);
    out[args.out.along.offset(i)] = static_cast<T>(chain.total());
  }
}

}  // namespace spec
}  // namespace samebits
