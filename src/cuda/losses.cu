// A loss folds its terms as it computes them, and its gradient is one pass.
#include "cuda/assertion.h"
#include "cuda/fold.h"
#include "cuda/kernels.h"
#include "spec/losses.h"

namespace samebits::cuda {
namespace {

// Each term is a loss and its weight.
struct LikelihoodTerms {
  using Term = AddingPairs::Value;
  Likelihood likelihood;
  Input x;
  Divider positions;

  static SAMEBITS_DEVICE int line(int64_t /*index*/) { return 0; }
  SAMEBITS_DEVICE Term read(int /*line*/, int64_t sample) const {
    const int64_t position = positions.take(sample);
    const int64_t target = likelihood.targets(sample, position);
    if (target == likelihood.ignored_target) return {0, 0};
    assert_index(target, 0, likelihood.classes);
    const float weight = likelihood.weight_of(target);
    return {-(weight * x(sample, target, position)), weight};
  }
  static SAMEBITS_DEVICE Term add(Term lane, int /*line*/, int64_t /*i*/, Term term) {
    return AddingPairs::combine(lane, term);
  }
};

struct LikelihoodSink {
  bool mean;
  float* loss;
  float* total_weight;

  SAMEBITS_DEVICE void operator()(int64_t /*index*/, AddingPairs::Value totals) const {
    *loss = mean ? totals.first / totals.second : totals.first;
    *total_weight = totals.second;
  }
};

struct LikelihoodGradient {
  LikelihoodGradientArgs args;
  Divider positions, classes;

  SAMEBITS_DEVICE void operator()(int64_t element) const {
    const Likelihood& likelihood = args.likelihood;
    int64_t sample = element;
    const int64_t position = positions.take(sample);
    const int64_t own_class = classes.take(sample);
    const int64_t target = likelihood.targets(sample, position);
    float gradient = 0;
    if (target != likelihood.ignored_target) {
      if (own_class == 0) assert_index(target, 0, likelihood.classes);
      if (own_class == target) {
        const float share = likelihood.mean ? *args.d_loss / *args.total_weight : *args.d_loss;
        gradient = -(likelihood.weight_of(target) * share);
      }
    }
    args.d_x[element] = gradient;
  }
};

struct DistanceTerms {
  using Term = Pack<float, 2>;
  Distance distance;

  static SAMEBITS_DEVICE int line(int64_t /*index*/) { return 0; }
  SAMEBITS_DEVICE Term read(int /*line*/, int64_t i) const {
    return {{distance.x[i], distance.target[i]}};
  }
  SAMEBITS_DEVICE float add(float lane, int /*line*/, int64_t /*i*/, Term term) const {
    if (distance.function == Function::binary_cross_entropy) {
      for (const float value : term.at) assert_probability(value);
    }
    return lane + distance.loss(term.at[0], term.at[1]);
  }
};

struct DistanceSink {
  float divisor;
  float* loss;

  SAMEBITS_DEVICE void operator()(int64_t /*index*/, float total) const { *loss = total / divisor; }
};

struct DistanceGradient {
  DistanceGradientArgs args;

  SAMEBITS_DEVICE void operator()(int64_t i) const {
    args.d_x[i] = args.distance.gradient(*args.d_loss, args.distance.x[i], args.distance.target[i]);
  }
};

}  // namespace

void run(const Queue& queue, const LikelihoodArgs& args) {
  const View<const int64_t>& targets = args.likelihood.targets;
  fold_one_line<AddingPairs>(
      queue, "a likelihood", LikelihoodTerms{args.likelihood, args.x, Divider(targets.size(1))},
      targets.layout.count(), LikelihoodSink{args.likelihood.mean, args.loss, args.total_weight});
}

void run(const Queue& queue, const LikelihoodGradientArgs& args) {
  const Likelihood& likelihood = args.likelihood;
  launch_each(
      queue, "a likelihood's gradient", likelihood.targets.layout.count() * likelihood.classes,
      LikelihoodGradient{args, Divider(likelihood.targets.size(1)), Divider(likelihood.classes)});
}

void run(const Queue& queue, const DistanceArgs& args) {
  fold_one_line<Adding<float>>(queue, "a loss", DistanceTerms{args.distance}, args.distance.count,
                               DistanceSink{args.distance.divisor, args.loss});
}

void run(const Queue& queue, const DistanceGradientArgs& args) {
  launch_each(queue, "a loss's gradient", args.distance.count, DistanceGradient{args});
}

}  // namespace samebits::cuda
