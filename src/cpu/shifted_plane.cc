#include "cpu/shifted_plane.h"

#include <algorithm>

namespace samebits::cpu {
namespace {

// One axis of the copies.
struct AxisCopies {
  // Its element q is place stride * q + start, which is an input for `count` values of q.
  struct Copy {
    int64_t start;
    int64_t first_element = 0, first_input = 0, count = 0;
  };
  struct Tap {
    int64_t copy, shift;
  };

  explicit AxisCopies(const TapAxis& axis) : extent(axis.outputs) {
    const int64_t lowest = axis.first + lesser(int64_t{0}, (axis.taps - 1) * axis.step);
    for (int64_t tap = 0; tap < axis.taps; ++tap) {
      const int64_t place = axis.first + tap * axis.step;
      const int64_t shift = (place - lowest) / axis.stride;
      const int64_t start = place - shift * axis.stride;
      const int64_t copy = std::ranges::find(copies, start, &Copy::start) - copies.begin();
      if (copy == std::ssize(copies)) copies.push_back({start});
      taps.push_back({copy, shift});
      extent = std::max(extent, axis.outputs + shift);
    }
    shared_zeros = extent - axis.outputs;
    for (Copy& copy : copies) {
      find_inputs(axis, copy);
      if (copy.count == 0) continue;
      const int64_t end = copy.first_element + (copy.count - 1) * axis.spacing + 1;
      shared_zeros = std::min({shared_zeros, copy.first_element, extent - end});
    }
  }

  void find_inputs(const TapAxis& axis, Copy& copy) const {
    const int64_t skipped = ceil_div(std::max<int64_t>(-copy.start, 0), axis.stride);
    const int64_t place = copy.start + skipped * axis.stride;
    copy.first_input = ceil_div(place, axis.spacing);
    copy.first_element = skipped + copy.first_input * axis.spacing - place;
    if (copy.first_input >= axis.inputs || copy.first_element >= extent) return;
    copy.count = lesser(ceil_div(axis.inputs - copy.first_input, axis.stride),
                        ceil_div(extent - copy.first_element, axis.spacing));
  }

  std::vector<Copy> copies;
  std::vector<Tap> taps;
  int64_t extent;
  int64_t shared_zeros;  // that can end one row and begin the next
};

// The places of an outer axis's inputs, in the plane and in the copies.
std::vector<Runs::Run> rows_of(const TapAxis& axis, const AxisCopies& own, int64_t pitch,
                               int64_t copy_pitch) {
  std::vector<Runs::Run> rows;
  for (int64_t c = 0; c < std::ssize(own.copies); ++c) {
    const AxisCopies::Copy& copy = own.copies[c];
    for (int64_t i = 0; i < copy.count; ++i) {
      rows.push_back({(copy.first_input + i * axis.stride) * axis.input_stride,
                      c * copy_pitch + (copy.first_element + i * axis.spacing) * pitch, 1});
    }
  }
  return rows;
}

}  // namespace

ShiftedPlane::ShiftedPlane(const std::array<TapAxis, kSpatialRank>& axes) {
  const AxisCopies depth(axes[0]);
  const AxisCopies height(axes[1]);
  const AxisCopies width(axes[2]);
  const int64_t row = width.extent - width.shared_zeros;
  const int64_t layer = height.extent * row;
  const int64_t width_copy = depth.extent * layer + width.shared_zeros;
  const int64_t height_copy = std::ssize(width.copies) * width_copy;
  const int64_t depth_copy = std::ssize(height.copies) * height_copy;
  size = std::ssize(depth.copies) * depth_copy;
  columns = (axes[0].outputs - 1) * layer + (axes[1].outputs - 1) * row + axes[2].outputs;

  for (const AxisCopies::Tap& d : depth.taps) {
    for (const AxisCopies::Tap& h : height.taps) {
      for (const AxisCopies::Tap& w : width.taps) {
        tap_offsets.push_back(d.copy * depth_copy + h.copy * height_copy + w.copy * width_copy +
                              d.shift * layer + h.shift * row + w.shift);
      }
    }
  }

  inputs = {{}, axes[2].stride * axes[2].input_stride, axes[2].spacing};
  const std::vector<Runs::Run> rows = rows_of(axes[1], height, row, height_copy);
  for (const Runs::Run& d : rows_of(axes[0], depth, layer, depth_copy)) {
    for (const Runs::Run& h : rows) {
      for (int64_t c = 0; c < std::ssize(width.copies); ++c) {
        const AxisCopies::Copy& copy = width.copies[c];
        if (copy.count == 0) continue;
        inputs.list.push_back({d.from + h.from + copy.first_input * axes[2].input_stride,
                               d.to + h.to + c * width_copy + copy.first_element, copy.count});
      }
    }
  }

  outputs = {{}, 1, axes[2].output_stride};
  for (int64_t d = 0; d < axes[0].outputs; ++d) {
    for (int64_t h = 0; h < axes[1].outputs; ++h) {
      outputs.list.push_back({d * layer + h * row,
                              d * axes[0].output_stride + h * axes[1].output_stride,
                              axes[2].outputs});
    }
  }
  inputs.join();
  outputs.join();
}

}  // namespace samebits::cpu
