// Batch, layer and group norm, which differ only in the dimensions that they reduce.
// composite/normalization.cc composes them from maps and sums, and is their definition.
#pragma once

#include "spec/element_type.h"
#include "spec/layout.h"

namespace samebits {

// Arrays are contiguous. Statistics and parameters have one element for each line of x.
template <class S>
struct Norm {
  using T = Compute<S>;
  using Array = const T*;

  // Each is optional.
  struct Running {
    T* mean = nullptr;
    T* variance = nullptr;
    double momentum = 0;
  };
  struct Gradients {
    Output<S> x;
    T* weight;
    T* bias;
  };

  Input<S> x;
  uint32_t statistics_dims;  // those that one mean covers
  uint32_t parameter_dims;   // those that one weight covers
  Array weight;              // optional
  T* mean;
  T* rstd;

  // As in batch norm, where a weight therefore factors out of the gradients' sums.
  bool has_one_weight_a_line() const { return statistics_dims == parameter_dims; }
};

// Writes the output and the statistics, and updates the running ones.
template <class S>
struct NormArgs {
  Norm<S> norm;
  const Compute<S>* bias;  // optional
  double epsilon;
  typename Norm<S>::Running running;
  Output<S> out;
};

template <class S>
struct NormGradientArgs {
  Norm<S> norm;
  bool measured;  // false where the statistics did not come from x
  Input<S> d_out;
  typename Norm<S>::Gradients gradients;
};

}  // namespace samebits
