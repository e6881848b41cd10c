// Layer norm over the rows of a contiguous matrix, as the vector loops take it.
#pragma once

#include "spec/scalar.h"

namespace samebits::cpu {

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
struct LayerNormArgs {
  NormRows norm;
  const float* bias;  // optional
  double epsilon;
  float* out;
};

struct LayerNormGradientArgs {
  NormRows norm;
  const float* d_out;
  // Each is optional.
  float* d_x;
  float* d_weight;
  float* d_bias;
};

}  // namespace samebits::cpu
