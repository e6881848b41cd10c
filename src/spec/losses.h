// The usual losses as single kernels, which a backend may offer. torch/kernels composes the same
// results from other ops, in losses.cc and likelihoods.cc, and that is their definition.
#pragma once

#include "spec/map.h"

namespace samebits {

// The negative log likelihood of class targets.
struct Likelihood {
  View<const int64_t> targets;  // [sample, position]
  int64_t classes;
  const float* class_weights;  // optional
  int64_t ignored_target;
  bool mean;  // or else the sum

  SAMEBITS_INLINE float weight_of(int64_t target) const {
    return class_weights == nullptr ? 1 : class_weights[target];
  }
};

struct LikelihoodArgs {
  Likelihood likelihood;
  Input x;  // [sample, class, position]
  float* loss;
  float* total_weight;
};

struct LikelihoodGradientArgs {
  Likelihood likelihood;
  const float* d_loss;
  const float* total_weight;
  float* d_x;  // contiguous
};

// The sum of function(x, target, parameter) over contiguous elements, over `divisor`. The function
// is a squared error, smooth L1, Huber, or a binary cross entropy whose weight is the parameter.
struct Distance {
  Function function;
  const float* x;
  const float* target;
  int64_t count;
  float parameter;
  float divisor;

  SAMEBITS_INLINE float loss(float value, float goal) const {
    switch (function) {
      case Function::squared_error: return spec::squared_error(value, goal);
      case Function::smooth_l1: return spec::smooth_l1(value, goal, parameter);
      case Function::huber: return spec::huber(value, goal, parameter);
      default: return spec::binary_cross_entropy(value, goal, parameter);
    }
  }

  SAMEBITS_INLINE float gradient(float d_loss, float value, float goal) const {
    const float g = d_loss / divisor;
    switch (function) {
      case Function::squared_error: return spec::squared_error_gradient(g, value, goal);
      case Function::smooth_l1: return spec::smooth_l1_gradient(g, value, goal, parameter);
      case Function::huber: return spec::huber_gradient(g, value, goal, parameter);
      default: return spec::binary_cross_entropy_gradient(g, value, goal, parameter);
    }
  }
};

struct DistanceArgs {
  Distance distance;
  float* loss;
};

struct DistanceGradientArgs {
  Distance distance;
  const float* d_loss;
  float* d_x;
};

}  // namespace samebits
