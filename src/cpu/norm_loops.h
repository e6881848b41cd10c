// One row of a layer norm, and one channel of a batch norm, as the vector loops take them.
#pragma once

#include "spec/layout.h"

namespace samebits::cpu {

template <class T>
struct NormRow {
  int64_t length;
  const T* x;
  const T* weight;  // optional
  T* mean;
  T* rstd;
};

// Writes the statistics too.
template <class T>
struct LayerNormArgs {
  NormRow<T> norm;
  const T* bias;  // optional
  double epsilon;
  T* out;
};

template <class T>
struct LayerNormGradientArgs {
  NormRow<T> norm;
  const T* d_out;
  T* d_x;  // optional
  // The row's terms are added to these: one for each weight, and then one for each bias.
  T* lanes;
};

// A channel's tensors are [sample, adjacent positions].
template <class T>
struct ChannelNormArgs {
  Input<T> x;
  T mean, rstd, weight, bias;
  Output<T> out;
};

template <class T>
struct ChannelGradientArgs {
  Input<T> x;
  Input<T> d_out;
  T mean, mean_gradient, slope, scale;
  Output<T> d_x;
};

}  // namespace samebits::cpu
