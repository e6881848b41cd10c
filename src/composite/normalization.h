// Batch, layer and group norm, composed from maps and sums where a backend has no single kernel.
#pragma once

#include "spec/device.h"
#include "spec/norm.h"

namespace samebits::composite {

// Writes the norm's mean and rstd from x, and updates the running statistics.
template <class T>
void measure(const Device& device, const Norm<T>& norm, double epsilon,
             const typename Norm<T>::Running& running = {});

// `bias` is optional.
template <class T>
void normalize(const Device& device, const Norm<T>& norm, typename Norm<T>::Array bias,
               const Output<T>& out);

// Both of those. This and the next take 16-bit types too.
template <class S>
void measure_and_normalize(const Device& device, const Norm<S>& norm, double epsilon,
                           const typename Norm<S>::Running& running, typename Norm<S>::Array bias,
                           const Output<S>& out);

// `measured` is false where the statistics did not come from x, as in a batch norm at inference.
template <class S>
void norm_gradients(const Device& device, const Norm<S>& norm, bool measured, const Input<S>& d_out,
                    const typename Norm<S>::Gradients& gradients);

}  // namespace samebits::composite
