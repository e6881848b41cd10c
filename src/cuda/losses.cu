// Fused losses. A loss is one reduction (fold.h) that computes its terms as it adds them, and its
// gradient is one pointwise pass.
#include "cuda/assertion.h"
#include "cuda/fold.h"
#include "cuda/kernels.h"
#include "spec/losses.h"

namespace samebits::cuda {
namespace {

// Each term is a loss and its weight.
template <class T>
struct LikelihoodTerms {
  using Term = typename AddingPairs<T>::Value;
  Likelihood<T> likelihood;
  Input<T> x;
  Divider positions;

  static SAMEBITS_DEVICE int line(int64_t /*index*/) { return 0; }
  SAMEBITS_DEVICE Term read(int /*line*/, int64_t sample) const {
    const int64_t position = positions.take(sample);
    const int64_t target = likelihood.targets(sample, position);
    if (target == likelihood.ignored_target) return {0, 0};
    assert_index(target, 0, likelihood.classes);
    const T weight = likelihood.weight_of(target);
    return {-(weight * x(sample, target, position)), weight};
  }
  static SAMEBITS_DEVICE Term add(Term lane, int /*line*/, int64_t /*i*/, Term term) {
    return AddingPairs<T>::combine(lane, term);
  }
};

template <class T>
struct LikelihoodSink {
  bool mean;
  T* loss;
  T* total_weight;

  SAMEBITS_DEVICE void operator()(int64_t /*index*/, typename AddingPairs<T>::Value totals) const {
    *loss = mean ? totals.first / totals.second : totals.first;
    *total_weight = totals.second;
  }
};

template <class T>
struct LikelihoodGradient {
  LikelihoodGradientArgs<T> args;
  Divider positions, classes;

  SAMEBITS_DEVICE void operator()(int64_t element) const {
    const Likelihood<T>& likelihood = args.likelihood;
    int64_t sample = element;
    const int64_t position = positions.take(sample);
    const int64_t own_class = classes.take(sample);
    const int64_t target = likelihood.targets(sample, position);
    T gradient = 0;
    if (target != likelihood.ignored_target) {
      if (own_class == 0) assert_index(target, 0, likelihood.classes);
      if (own_class == target) {
        const T share = likelihood.mean ? *args.d_loss / *args.total_weight : *args.d_loss;
        gradient = -(likelihood.weight_of(target) * share);
      }
    }
    args.d_x[element] = gradient;
  }
};

template <class T>
struct DistanceTerms {
  using Term = Pack<T, 2>;
  Distance<T> distance;

  static SAMEBITS_DEVICE int line(int64_t /*index*/) { return 0; }
  SAMEBITS_DEVICE Term read(int /*line*/, int64_t i) const {
    return {{distance.x[i], distance.target[i]}};
  }
  SAMEBITS_DEVICE T add(T lane, int /*line*/, int64_t /*i*/, Term term) const {
    if (distance.function == Function::binary_cross_entropy) {
      for (const T value : term.at) assert_probability(value);
    }
    return lane + distance.loss(term.at[0], term.at[1]);
  }
};

template <class T>
struct DistanceSink {
  T divisor;
  T* loss;

  SAMEBITS_DEVICE void operator()(int64_t /*index*/, T total) const { *loss = total / divisor; }
};

template <class T>
struct DistanceGradient {
  DistanceGradientArgs<T> args;

  SAMEBITS_DEVICE void operator()(int64_t i) const {
    args.d_x[i] = args.distance.gradient(*args.d_loss, args.distance.x[i], args.distance.target[i]);
  }
};

}  // namespace

template <class T>
bool try_run(const Queue& queue, const LikelihoodArgs<T>& args) {
  const View<const int64_t>& targets = args.likelihood.targets;
  fold_one_line<AddingPairs<T>>(
      queue, "a likelihood", LikelihoodTerms<T>{args.likelihood, args.x, Divider(targets.size(1))},
      targets.layout.count(),
      LikelihoodSink<T>{args.likelihood.mean, args.loss, args.total_weight});
  return true;
}

template <class T>
bool try_run(const Queue& queue, const LikelihoodGradientArgs<T>& args) {
  const Likelihood<T>& likelihood = args.likelihood;
  launch_each(queue, "a likelihood's gradient",
              likelihood.targets.layout.count() * likelihood.classes,
              LikelihoodGradient<T>{args, Divider(likelihood.targets.size(1)),
                                    Divider(likelihood.classes)});
  return true;
}

template <class T>
bool try_run(const Queue& queue, const DistanceArgs<T>& args) {
  fold_one_line<Adding<T>>(queue, "a loss", DistanceTerms<T>{args.distance}, args.distance.count,
                           DistanceSink<T>{args.distance.divisor, args.loss});
  return true;
}

template <class T>
bool try_run(const Queue& queue, const DistanceGradientArgs<T>& args) {
  launch_each(queue, "a loss's gradient", args.distance.count, DistanceGradient<T>{args});
  return true;
}

SAMEBITS_FLOAT32(SAMEBITS_CUDA_FUSED_KERNEL, LikelihoodArgs)
SAMEBITS_FLOAT32(SAMEBITS_CUDA_FUSED_KERNEL, LikelihoodGradientArgs)
SAMEBITS_FLOAT32(SAMEBITS_CUDA_FUSED_KERNEL, DistanceArgs)
SAMEBITS_FLOAT32(SAMEBITS_CUDA_FUSED_KERNEL, DistanceGradientArgs)

}  // namespace samebits::cuda
