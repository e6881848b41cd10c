// Batch, layer and group norm, which differ only in the dimensions they reduce.
#pragma once

#include "spec/device.h"

namespace samebits::ops {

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
};

using Norm = NormOf<float>;

// Writes the norm's mean and rstd from x, and updates the running statistics.
template <class T>
void measure(const Device& device, const NormOf<T>& norm, double epsilon,
             const typename NormOf<T>::Running& running = {});

// `bias` is optional.
template <class T>
void normalize(const Device& device, const NormOf<T>& norm, typename NormOf<T>::Array bias,
               const typename NormOf<T>::Output& out);

// Both of those.
template <class T>
void measure_and_normalize(const Device& device, const NormOf<T>& norm, double epsilon,
                           const typename NormOf<T>::Running& running,
                           typename NormOf<T>::Array bias, const typename NormOf<T>::Output& out);

// `measured` is false where the statistics did not come from x, as in a batch norm at inference.
template <class T>
void norm_gradients(const Device& device, const NormOf<T>& norm, bool measured,
                    const typename NormOf<T>::Input& d_out,
                    const typename NormOf<T>::Gradients& gradients);

}  // namespace samebits::ops
