// One direction of one LSTM or GRU layer, after the input's matrix product.
// Sequences are packed: step t has the next batch_sizes[t] rows, for the first so many sequences.
// Every tensor is a matrix whose rows are contiguous.
#pragma once

#include <span>

#include "spec/device.h"

namespace samebits::composite {

struct RecurrentLayer {
  bool lstm;
  bool reverse;
  std::span<const int64_t> batch_sizes;  // never rising
  Input weight;                          // [gates * units, units]

  int64_t units() const { return weight.size(1); }
  int gates() const { return lstm ? 4 : 3; }
  int saved_values() const { return lstm ? 7 : 5; }
};

// One row for each sequence. A GRU has no c.
struct RecurrentState {
  Output h;
  Output c;
};

// Takes the initial state and leaves the final one. `bias` is optional, as is `saved`, which gets
// saved_values() * units() columns for the backward pass.
void recur(const Device& device, const RecurrentLayer& layer, const float* bias,
           const Input& input_gates, const RecurrentState& state, const Output& out,
           const Output& saved);

struct RecurrentGradients {
  RecurrentState state;  // of the final state on entry, and of the initial one on return
  Output input_gates;
  Output weight;
  float* bias;
};

void recur_backward(const Device& device, const RecurrentLayer& layer, const Input& saved,
                    const Input& d_out, const RecurrentGradients& gradients);

}  // namespace samebits::composite
