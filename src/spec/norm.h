// Batch, layer and group norm, which differ only in the dimensions that they reduce.
// composite/normalization.cc composes them from maps and sums, and is their definition.
#pragma once

#include "spec/layout.h"

namespace samebits {

// Arrays are contiguous. Statistics and parameters have one element for each line of x.
template <class T>
struct NormOf {
  using Input = View<const T>;
  using Output = View<T>;
  using Array = const T*;

  // Each is optional.
  struct Running {
    T* mean = nullptr;
    T* variance = nullptr;
    double momentum = 0;
  };
  struct Gradients {
    Output x;
    T* weight;
    T* bias;
  };

  Input x;
  uint32_t statistics_dims;  // those that one mean covers
  uint32_t parameter_dims;   // those that one weight covers
  Array weight;              // optional
  T* mean;
  T* rstd;

  // As in batch norm, where a weight therefore factors out of the gradients' sums.
  bool has_one_weight_a_line() const { return statistics_dims == parameter_dims; }
};

using Norm = NormOf<float>;

// Writes the output and the statistics, and updates the running ones.
struct NormArgs {
  Norm norm;
  const float* bias;  // optional
  double epsilon;
  Norm::Running running;
  Output out;
};

struct NormGradientArgs {
  Norm norm;
  bool measured;  // false where the statistics did not come from x
  Input d_out;
  Norm::Gradients gradients;
};

}  // namespace samebits
