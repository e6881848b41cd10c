#include "composite/taps.h"

#include <algorithm>
#include <numeric>

#include "spec/grid.h"

namespace samebits::composite {
namespace {

// Inputs for each output. Coordinates have the tensor's type, as PyTorch's do.
template <class T>
T resize_step(const ResizeAxis& axis, bool align_corners = false) {
  if (align_corners) {
    return axis.outputs > 1 ? static_cast<T>(axis.inputs - 1) / static_cast<T>(axis.outputs - 1)
                            : 0;
  }
  if (axis.scale_factor.value_or(0) > 0) return static_cast<T>(1 / *axis.scale_factor);
  return static_cast<T>(axis.inputs) / static_cast<T>(axis.outputs);
}

template <class T>
T source_coordinate(const ResizeAxis& axis, bool align_corners, int64_t output) {
  const T step = resize_step<T>(axis, align_corners);
  const auto position = static_cast<T>(output);
  return align_corners ? step * position : step * (position + T(0.5)) - T(0.5);
}

// `list(zero of the coordinates' type, i, add)` gives the taps of output i.
template <class List>
Taps resize_taps(const ResizeAxis& axis, List list) {
  return {axis.inputs, axis.outputs,
          [&](int64_t i, auto add) { return axis.wide ? list(0.0, i, add) : list(0.0F, i, add); }};
}

template <class T>
T filter_weight(Filter filter, T distance) {
  if (distance >= static_cast<T>(filter)) return 0;
  if (filter == Filter::triangle) return 1 - distance;
  if (filter == Filter::cubic) return spec::cubic_weight(distance, T(-0.5));
  return spec::wide::sinc(distance) * spec::wide::sinc(distance / 3);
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
  result.wide_weights_.resize(sources_.size());
  std::vector<int64_t> next = result.starts_;
  for (int64_t output = 0; output < outputs(); ++output) {
    for (int64_t tap = starts_[output]; tap < starts_[output + 1]; ++tap) {
      const int64_t at = next[sources_[tap]]++;
      result.sources_[at] = output;
      result.weights_[at] = weights_[tap];
      result.wide_weights_[at] = wide_weights_[tap];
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
  return resize_taps(axis, [&]<class T>(T, int64_t i, auto add) {
    if (axis.inputs == axis.outputs) return add(i, 1);
    const T source = std::max<T>(source_coordinate<T>(axis, align_corners, i), 0);
    const int64_t below = lesser(spec::saturate_to_int64(source), last);
    const T weight = std::clamp<T>(source - static_cast<T>(below), 0, 1);
    add(below, 1 - weight);
    add(lesser(below + 1, last), weight);
  });
}

Taps cubic_taps(const ResizeAxis& axis, bool align_corners) {
  const int64_t last = axis.inputs - 1;
  return resize_taps(axis, [&]<class T>(T, int64_t i, auto add) {
    const T source = source_coordinate<T>(axis, align_corners, i);
    const int64_t below = lesser(spec::saturate_to_int64(spec::floor(source)), last);
    const T share = std::clamp<T>(source - static_cast<T>(below), 0, 1);
    for (int tap = -1; tap <= 2; ++tap) {
      add(std::clamp<int64_t>(below + tap, 0, last),
          spec::cubic_weight(spec::abs(share - static_cast<T>(tap)), T(-0.75)));
    }
  });
}

Taps antialiased_taps(const ResizeAxis& axis, bool align_corners, Filter filter) {
  return resize_taps(axis, [&]<class T>(T, int64_t i, auto add) {
    if (axis.inputs == axis.outputs) return add(i, 1);
    const T step = resize_step<T>(axis, align_corners);
    const T stretch = std::max<T>(step, 1);
    const T centre = step * (static_cast<T>(i) + T(0.5));
    const auto edge = [&](T side) {
      const T at = centre + side * static_cast<T>(filter) * stretch + T(0.5);
      return std::clamp<int64_t>(spec::saturate_to_int64(at), 0, axis.inputs);
    };
    const auto weight = [&](int64_t source) {
      return filter_weight(filter, spec::abs(static_cast<T>(source) - centre + T(0.5)) / stretch);
    };
    T total = 0;
    for (int64_t source = edge(-1); source < edge(1); ++source) total += weight(source);
    for (int64_t source = edge(-1); source < edge(1) && total != 0; ++source) {
      add(source, weight(source) / total);
    }
  });
}

double area_step(const ResizeAxis& axis) {
  const double ratio = static_cast<double>(axis.outputs) / static_cast<double>(axis.inputs);
  return 1 / (axis.scale_factor.value_or(0) > 0 ? *axis.scale_factor : ratio);
}

Taps area_taps(const ResizeAxis& axis, bool averages) {
  const double step = area_step(axis);
  const int64_t last = axis.inputs - 1;
  return {axis.inputs, axis.outputs, [&](int64_t i, auto add) {
            const double begin = static_cast<double>(i) * step;
            const int64_t first = lesser(spec::saturate_to_int64(begin), last);
            if (!averages) {
              const double beyond =
                  static_cast<double>(i + 1) - static_cast<double>(first + 1) / step;
              const double share = first < last ? spec::fraction(std::max(beyond, 0.0)) : 0;
              add(first, 1 - share);
              return add(lesser(first + 1, last), share);
            }
            const double end = std::min(begin + step, static_cast<double>(axis.inputs));
            for (int64_t source = first; static_cast<double>(source) < end; ++source) {
              const auto left = static_cast<double>(source);
              const double covered = std::min(left + 1, end) - std::max(left, begin);
              if (covered > 1e-3) add(source, covered / (end - begin));
            }
          }};
}

Taps nearest_taps(const ResizeAxis& axis, bool exact) {
  return {axis.inputs, axis.outputs, [&](int64_t i, auto add) {
            const float source =
                (static_cast<float>(i) + (exact ? 0.5F : 0)) * resize_step<float>(axis);
            add(lesser(spec::saturate_to_int64(source), axis.inputs - 1), 1);
          }};
}

}  // namespace samebits::composite
