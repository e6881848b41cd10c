// The usual losses as fused kernels, which a backend may offer. torch/ops composes the same results
// from other ops, in losses.cc and likelihoods.cc.
#pragma once

#include "spec/map.h"

namespace samebits {

// The negative log likelihood of class targets.
template <class T>
struct Likelihood {
  View<const int64_t> targets;  // [sample, position]
  int64_t classes;
  const T* class_weights;  // optional
  int64_t ignored_target;
  bool mean;  // or else the sum

  SAMEBITS_INLINE T weight_of(int64_t target) const {
    return class_weights == nullptr ? 1 : class_weights[target];
  }
};

template <class T>
struct LikelihoodArgs {
  Likelihood<T> likelihood;
  Input<T> x;  // [sample, class, position]
  T* loss;
  T* total_weight;
};

template <class T>
struct LikelihoodGradientArgs {
  Likelihood<T> likelihood;
  const T* d_loss;
  const T* total_weight;
  T* d_x;  // contiguous
};

// The sum of function(x, target, parameter) over contiguous elements, over `divisor`. The function
// is a squared error, smooth L1, Huber, or a binary cross entropy whose weight is the parameter.
template <class T>
struct Distance {
  Function function;
  const T* x;
  const T* target;
  int64_t count;
  T parameter;
  T divisor;

  SAMEBITS_INLINE T loss(T value, T goal) const {
    switch (function) {
      case Function::squared_error: return spec::squared_error(value, goal);
      case Function::smooth_l1: return spec::smooth_l1(value, goal, parameter);
      case Function::huber: return spec::huber(value, goal, parameter);
      default: return spec::binary_cross_entropy(value, goal, parameter);
    }
  }

  SAMEBITS_INLINE T gradient(T d_loss, T value, T goal) const {
    const T g = d_loss / divisor;
    switch (function) {
      case Function::squared_error: return spec::squared_error_gradient(g, value, goal);
      case Function::smooth_l1: return spec::smooth_l1_gradient(g, value, goal, parameter);
      case Function::huber: return spec::huber_gradient(g, value, goal, parameter);
      default: return spec::binary_cross_entropy_gradient(g, value, goal, parameter);
    }
  }
};

template <class T>
struct DistanceArgs {
  Distance<T> distance;
  T* loss;
};

template <class T>
struct DistanceGradientArgs {
  Distance<T> distance;
  const T* d_loss;
  T* d_x;
};

}  // namespace samebits
