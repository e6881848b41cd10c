// One row of a layer norm, as the vector loops take it.
#pragma once

#include "spec/scalar.h"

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

}  // namespace samebits::cpu
