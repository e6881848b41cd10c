#include "ops/taps.h"

#include <algorithm>
#include <numeric>

namespace samebits::ops {
namespace {

// Inputs for each output. Coordinates are float32, as PyTorch's are.
float resize_step(const ResizeAxis& axis) {
  if (axis.scale_factor.value_or(0) > 0) return static_cast<float>(1 / *axis.scale_factor);
  return static_cast<float>(axis.inputs) / static_cast<float>(axis.outputs);
}

}  // namespace

bool Taps::has_empty_window() const {
  return std::adjacent_find(starts_.begin(), starts_.end()) != starts_.end();
}

Taps Taps::transposed() const {
  Taps result;
  result.inputs_ = outputs();
  result.starts_.assign(inputs_ + 1, 0);
  for (const int64_t source : sources_) ++result.starts_[source + 1];
  std::partial_sum(result.starts_.begin(), result.starts_.end(), result.starts_.begin());
  result.sources_.resize(sources_.size());
  result.weights_.resize(sources_.size());
  std::vector<int64_t> next = result.starts_;
  for (int64_t output = 0; output < outputs(); ++output) {
    for (int64_t tap = starts_[output]; tap < starts_[output + 1]; ++tap) {
      const int64_t at = next[sources_[tap]]++;
      result.sources_[at] = output;
      result.weights_[at] = weights_[tap];
    }
  }
  return result;
}

int64_t PoolAxis::outputs(int64_t inputs) const {
  const int64_t room =
      inputs + 2 * padding - dilation * (kernel - 1) - 1 + (ceil_mode ? stride - 1 : 0);
  if (room < 0) return 0;
  const int64_t last = room / stride;
  // The last window must start inside the input or its left padding.
  return ceil_mode && last * stride >= inputs + padding ? last : last + 1;
}

Taps pool_taps(int64_t inputs, const PoolAxis& axis) {
  return {inputs, axis.outputs(inputs), [&](int64_t i, auto add) {
            for (int64_t tap = 0; tap < axis.kernel; ++tap) {
              const int64_t source = i * axis.stride - axis.padding + tap * axis.dilation;
              if (source >= 0 && source < inputs) add(source, 1);
            }
          }};
}

Taps adaptive_taps(int64_t inputs, int64_t outputs) {
  return {inputs, outputs, [&](int64_t i, auto add) {
            const int64_t end = ceil_div((i + 1) * inputs, outputs);
            for (int64_t source = i * inputs / outputs; source < end; ++source) add(source, 1);
          }};
}

Taps padding_taps(int64_t inputs, int64_t before, int64_t after, bool reflect) {
  return {inputs, before + inputs + after, [&](int64_t i, auto add) {
            const int64_t edge = std::clamp<int64_t>(i - before, 0, inputs - 1);
            add(reflect ? 2 * edge - (i - before) : edge, 1);
          }};
}

Taps linear_taps(const ResizeAxis& axis, bool align_corners) {
  const int64_t last = axis.inputs - 1;
  const float corner_step =
      axis.outputs > 1 ? static_cast<float>(last) / static_cast<float>(axis.outputs - 1) : 0;
  return {axis.inputs, axis.outputs, [&](int64_t i, auto add) {
            if (axis.inputs == axis.outputs) return add(i, 1);
            const auto position = static_cast<float>(i);
            const float source = align_corners
                                     ? corner_step * position
                                     : std::max(resize_step(axis) * (position + 0.5F) - 0.5F, 0.0F);
            const int64_t below = lesser(spec::saturate_to_int64(source), last);
            const float weight = std::clamp(source - static_cast<float>(below), 0.0F, 1.0F);
            add(below, 1 - weight);
            add(lesser(below + 1, last), weight);
          }};
}

Taps nearest_taps(const ResizeAxis& axis, bool exact) {
  return {axis.inputs, axis.outputs, [&](int64_t i, auto add) {
            const float source = (static_cast<float>(i) + (exact ? 0.5F : 0)) * resize_step(axis);
            add(lesser(spec::saturate_to_int64(source), axis.inputs - 1), 1);
          }};
}

}  // namespace samebits::ops
