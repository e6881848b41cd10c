// A channel's plane, laid out for direct_convolution.cc so that each tap is one offset.
//
// The copy is padded with zeros, and its rows lie end to end. A tap's inputs for consecutive
// outputs are then adjacent, across the ends of rows too, where a few outputs are computed for
// nothing. With a stride, each of its phases gets a copy of its own.
#pragma once

#include <array>
#include <vector>

#include "cpu/simd.h"
#include "spec/convolution.h"

namespace samebits::cpu {

// Tap t of output p reads place stride * p + first + step * t. Input i has place spacing * i, and
// the other places hold zeros. Either the stride or the spacing is 1.
struct TapAxis {
  int64_t inputs, outputs, taps;
  int64_t stride, first, step, spacing;
  int64_t input_stride, output_stride;  // in memory
};

struct ShiftedPlane {
  explicit ShiftedPlane(const std::array<TapAxis, kSpatialRank>& axes);

  int64_t size;     // of the copy
  int64_t columns;  // the outputs that are computed
  std::vector<int64_t> tap_offsets;
  Runs inputs;   // from the plane to the copy
  Runs outputs;  // from the columns to the result's plane
};

}  // namespace samebits::cpu
