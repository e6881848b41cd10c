// Pooling, interpolation and padding gradients. Tensors are [sample, channel, 3 axes].
#pragma once

#include <array>

#include "composite/taps.h"
#include "spec/device.h"

namespace samebits::composite {

using Windows = std::array<Taps, kSpatialRank>;

template <class T>
void window_sums(const Device& device, const Windows& windows, const Input<T>& x,
                 const Output<T>& out);
template <class T>
void window_sums_gradient(const Device& device, const Windows& windows, const Input<T>& d_out,
                          const Output<T>& d_x);

// `positions` has out's layout. No window may be empty.
template <class T>
void window_maxima(const Device& device, const Windows& windows, const Input<T>& x,
                   const Output<T>& out, int64_t* positions);
// Returns false, having done nothing, where the backend would rather scatter.
template <class T>
bool gather_window_maxima_gradient(const Device& device, const Windows& windows,
                                   const Input<T>& d_out, const View<const int64_t>& positions,
                                   const Output<T>& d_x);
// These three are [sample, channel, position], and the positions lie inside d_x.
template <class T>
void window_maxima_gradient(const Device& device, const Input<T>& d_out,
                            const View<const int64_t>& positions, const Output<T>& d_x);

// A window's sum is divided by the product of one number from each axis.
struct Averages {
  Windows windows;
  Windows divisors;  // one tap for each output, whose weight is that number

  // Divides by the number of taps.
  void set_axis(int axis, Taps taps);
  void set_axis(int axis, int64_t inputs, const PoolAxis& pool, bool count_padding);
  void override_divisor(int64_t divisor);
};

template <class T>
void window_averages(const Device& device, const Averages& averages, const Input<T>& x,
                     const Output<T>& out);
template <class T>
void window_averages_gradient(const Device& device, const Averages& averages, const Input<T>& d_out,
                              const Output<T>& d_x);

}  // namespace samebits::composite
