// Which inputs each output reads along one axis, for pooling, padding and interpolation.
#pragma once

#include <optional>
#include <vector>

#include "spec/windows.h"

namespace samebits::composite {

class Taps {
 public:
  // An axis of size 1 that is passed through.
  Taps() : starts_{0, 1}, sources_{0}, weights_{1}, wide_weights_{1} {}

  // `list(i, add)` calls add(source, weight) for each tap of output i.
  template <class List>
  Taps(int64_t inputs, int64_t outputs, List list) : inputs_(inputs), starts_{0} {
    for (int64_t i = 0; i < outputs; ++i) {
      list(i, [&](int64_t source, double weight) {
        sources_.push_back(source);
        weights_.push_back(static_cast<float>(weight));
        wide_weights_.push_back(weight);
      });
      starts_.push_back(std::ssize(sources_));
    }
  }

  int64_t outputs() const { return std::ssize(starts_) - 1; }
  int64_t count(int64_t output) const { return starts_[output + 1] - starts_[output]; }
  const std::vector<int64_t>& sources() const { return sources_; }
  bool has_empty_window() const;

  template <class T>
  AxisTaps<T> arrays() const {
    if constexpr (std::is_same_v<T, float>) {
      return {starts_.data(), sources_.data(), weights_.data()};
    } else {
      return {starts_.data(), sources_.data(), wide_weights_.data()};
    }
  }

  // For each input, the outputs that read it, in ascending order: the gradient's taps.
  Taps transposed() const;

 private:
  int64_t inputs_ = 1;
  std::vector<int64_t> starts_;
  std::vector<int64_t> sources_;
  std::vector<float> weights_;
  std::vector<double> wide_weights_;
};

struct PoolAxis {
  int64_t kernel, stride, padding, dilation;
  bool ceil_mode;

  // Below 1 if the kernel does not fit.
  int64_t outputs(int64_t inputs) const;
};

Taps pool_taps(int64_t inputs, const PoolAxis& axis);
Taps adaptive_taps(int64_t inputs, int64_t outputs);

// Padding may be negative. Reflection needs less of it than there are inputs.
Taps padding_taps(int64_t inputs, int64_t before, int64_t after, bool reflect);

struct ResizeAxis {
  int64_t inputs, outputs;
  std::optional<double> scale_factor;
  bool wide = false;  // whether coordinates and weights are float64
};

Taps linear_taps(const ResizeAxis& axis, bool align_corners);
Taps cubic_taps(const ResizeAxis& axis, bool align_corners);
Taps nearest_taps(const ResizeAxis& axis, bool exact);

// Each is its radius in pixels.
enum class Filter : std::uint8_t { triangle = 1, cubic = 2, lanczos = 3 };
Taps antialiased_taps(const ResizeAxis& axis, bool align_corners, Filter filter);

// OpenCV's INTER_AREA, which averages where both axes shrink, and otherwise interpolates.
Taps area_taps(const ResizeAxis& axis, bool averages);
double area_step(const ResizeAxis& axis);

}  // namespace samebits::composite
