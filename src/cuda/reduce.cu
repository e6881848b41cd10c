// Sums and extremes along any dimensions. fold.h does the reduction; this file gives it its terms,
// and takes its results.
#include "cuda/fold.h"
#include "cuda/kernels.h"

namespace samebits::cuda {
namespace {

template <class T>
struct FirstLargest {
  struct Value {
    T value;
    int64_t index;
  };
  static SAMEBITS_DEVICE Value identity() { return {-kInfinity, INT64_MAX}; }
  static SAMEBITS_DEVICE Value combine(Value a, Value b) {
    const Value earlier = a.index < b.index ? a : b;
    const Value later = a.index < b.index ? b : a;
    return spec::displaces(later.value, earlier.value) ? later : earlier;
  }
};

// Every kind of sum is one multiply-add a term: a factor of 1 rounds as a plain addition does.
template <class S, class T = Compute<S>>
struct SumTerms {
  struct Line {
    const S* x;
    const S* y;
    T centre;
  };
  struct Pair {
    T x, y;
  };
  Term term;
  Strided<const S> x;
  Strided<const S> y;
  const T* centre;

  SAMEBITS_DEVICE Line line(int64_t index) const {
    return {x.line(index), term == Term::product ? y.line(index) : nullptr,
            centre == nullptr ? 0 : centre[index]};
  }
  SAMEBITS_DEVICE Pair read(const Line& line, int64_t i) const {
    return {spec::widen<T>(line.x[x.along(i)]),
            term == Term::product ? spec::widen<T>(line.y[y.along(i)]) : 1};
  }
  SAMEBITS_DEVICE T add(T lane, const Line& line, int64_t /*i*/, Pair pair) const {
    const T a = term == Term::magnitude ? spec::abs(pair.x) : pair.x - line.centre;
    return spec::fma(a, term == Term::square ? a : pair.y, lane);
  }
};

// The elements themselves, times 1 or -1.
template <class Rule, class T>
struct Elements {
  using Value = typename Rule::Value;
  Strided<const T> x;
  T direction;

  SAMEBITS_DEVICE const T* line(int64_t index) const { return x.line(index); }
  SAMEBITS_DEVICE T read(const T* line, int64_t i) const { return line[x.along(i)]; }
  SAMEBITS_DEVICE Value add(Value lane, const T* /*line*/, int64_t i, T element) const {
    if constexpr (std::is_convertible_v<T, Value>) {
      return Rule::combine(lane, direction * element);
    } else {
      return Rule::combine(lane, {direction * element, i});
    }
  }
};

template <class T>
struct SumSink {
  T* out;
  T divisor;
  bool root;

  SAMEBITS_DEVICE void operator()(int64_t line, T total) const {
    out[line] = root ? spec::sqrt(total / divisor) : total / divisor;
  }
};

template <class T>
struct ElementSink {
  T* out;
  int64_t* index;
  T direction;

  template <class Total>
  SAMEBITS_DEVICE void operator()(int64_t line, Total total) const {
    out[line] = direction * static_cast<T>(total);
  }
  SAMEBITS_DEVICE void operator()(int64_t line, typename FirstLargest<T>::Value total) const {
    out[line] = direction * total.value;
    index[line] = total.index;
  }
};

template <class S, class T = Compute<S>>
void fold_sums(const Queue& queue, const SumArgs<S>& args, Compute<S> divisor, bool root) {
  const bool centred = args.term == Term::square || args.term == Term::product;
  const SumTerms<S> terms{args.term, Strided<const S>(args.x), Strided<const S>(args.y),
                          centred ? args.centre : nullptr};
  fold_lines<Adding<T>>(queue, "a sum", terms, LineShape::of(args.x),
                        SumSink<T>{args.out, divisor, root});
}

template <class Rule, class T>
void fold_elements(const Queue& queue, const Lines<const T>& x, T direction, T* out,
                   int64_t* index = nullptr) {
  fold_lines<Rule>(queue, "a reduction", Elements<Rule, T>{Strided<const T>(x), direction},
                   LineShape::of(x), ElementSink<T>{out, index, direction});
}

}  // namespace

template <class T>
bool try_run(const Queue& queue, const ScaledSumArgs<T>& args) {
  fold_sums(queue, args.sum, args.divisor, args.root);
  return true;
}

template <class T>
void run(const Queue& queue, const SumArgs<T>& args) {
  if constexpr (std::is_floating_point_v<T>) {
    if (args.term == Term::factor) {
      return fold_elements<Multiplying<T>, T>(queue, args.x, 1, args.out);
    }
    if (args.term == Term::unbounded_factor) {
      using Rule = Arithmetic<spec::UnboundedMultiplication<T>>;
      return fold_elements<Rule, T>(queue, args.x, 1, args.out);
    }
  }
  fold_sums<T>(queue, args, 1, false);
}

template <class T>
void run(const Queue& queue, const ExtremeArgs<T>& args) {
  const T direction = args.largest ? 1 : -1;
  if (args.index == nullptr) return fold_elements<Largest<T>>(queue, args.x, direction, args.out);
  fold_elements<FirstLargest<T>>(queue, args.x, direction, args.out, args.index);
}

SAMEBITS_STORED_TYPES(SAMEBITS_CUDA_KERNEL, SumArgs)
SAMEBITS_REAL_TYPES(SAMEBITS_CUDA_KERNEL, ExtremeArgs)
SAMEBITS_FLOAT32(SAMEBITS_CUDA_FUSED_KERNEL, ScaledSumArgs)

}  // namespace samebits::cuda
