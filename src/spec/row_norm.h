// Layer norm and its gradients as single kernels, which a backend may offer. ops/normalization.cc
// composes the same results from maps and sums, and is their definition.
#pragma once

#include "spec/scalar.h"

namespace samebits {

// Matrices are contiguous [rows, length]. Statistics have one value for each row, and parameters
// one for each column.
struct NormRows {
  int64_t rows;
  int64_t length;
  const float* x;
  const float* weight;  // optional
  float* mean;
  float* rstd;
};

// Writes the statistics too.
struct RowNormArgs {
  NormRows norm;
  const float* bias;  // optional
  double epsilon;
  float* out;
};

struct RowNormGradientArgs {
  NormRows norm;
  const float* d_out;
  // Each is optional.
  float* d_x;
  float* d_weight;
  float* d_bias;
};

}  // namespace samebits
