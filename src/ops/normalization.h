// Batch, layer and group norm, which differ only in the dimensions they reduce.
#pragma once

#include "spec/device.h"

namespace samebits::ops {

// Arrays are contiguous. Statistics and parameters have one element for each line of x.
struct Norm {
  Input x;
  uint32_t statistics_dims;  // those that one mean covers
  uint32_t parameter_dims;   // those that one weight covers
  const float* weight;       // optional
  float* mean;
  float* rstd;
};

struct RunningStatistics {
  float* mean = nullptr;  // optional
  float* variance = nullptr;
  double momentum = 0;
};

// Writes the norm's mean and rstd from x, and updates the running statistics.
void measure(const Device& device, const Norm& norm, double epsilon,
             const RunningStatistics& running = {});

// `bias` is optional.
void normalize(const Device& device, const Norm& norm, const float* bias, const Output& out);

// Each is optional.
struct NormGradients {
  Output x;
  float* weight;
  float* bias;
};

// `measured` is false where the statistics did not come from x, as in a batch norm at inference.
void norm_gradients(const Device& device, const Norm& norm, bool measured, const Input& d_out,
                    const NormGradients& gradients);

}  // namespace samebits::ops
