// Layer norm over the rows of a contiguous matrix, as the vector loops take it.
#pragma once

#include "spec/scalar.h"

namespace samebits::cpu {

// Matrices are contiguous [rows, length]. Statistics have one value for each row, and parameters
// one for each column.
template <class T>
struct NormRows {
  int64_t rows;
  int64_t length;
  const T* x;
  const T* weight;  // optional
  T* mean;
  T* rstd;
};

// Writes the statistics too.
template <class T>
struct LayerNormArgs {
  NormRows<T> norm;
  const T* bias;  // optional
  double epsilon;
  T* out;
};

template <class T>
struct LayerNormGradientArgs {
  NormRows<T> norm;
  const T* d_out;
  // Each is optional.
  T* d_x;
  T* d_weight;
  T* d_bias;
};

}  // namespace samebits::cpu
