// One direction of one LSTM or GRU layer, after the input's matrix product.
// Sequences are packed: step t has the next batch_sizes[t] rows, for the first so many sequences.
// Every tensor is a matrix whose rows are contiguous.
#pragma once

#include <span>

#include "spec/device.h"

namespace samebits::composite {

template <class T>
struct RecurrentLayer {
  bool lstm;
  bool reverse;
  std::span<const int64_t> batch_sizes;  // never rising
  Input<T> weight;                       // [gates * units, units]

  int64_t units() const { return weight.size(1); }
  int gates() const { return lstm ? 4 : 3; }
  int saved_values() const { return lstm ? 7 : 5; }
};

// One row for each sequence. A GRU has no c.
template <class T>
struct RecurrentState {
  Output<T> h;
  Output<T> c;
};

// Takes the initial state and leaves the final one. `bias` is optional, as is `saved`, which gets
// saved_values() * units() columns for the backward pass.
template <class T>
void recur(const Device& device, const RecurrentLayer<T>& layer, const T* bias,
           const Input<T>& input_gates, const RecurrentState<T>& state, const Output<T>& out,
           const Output<T>& saved);

template <class T>
struct RecurrentGradients {
  RecurrentState<T> state;  // of the final state on entry, and of the initial one on return
  Output<T> input_gates;
  Output<T> weight;
  T* bias;
};

template <class T>
void recur_backward(const Device& device, const RecurrentLayer<T>& layer, const Input<T>& saved,
                    const Input<T>& d_out, const RecurrentGradients<T>& gradients);

}  // namespace samebits::composite
