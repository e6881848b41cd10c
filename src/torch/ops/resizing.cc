// Interpolation, and the gradients of padding.
#include "torch/support/floating.h"
#include "torch/support/window_shape.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

enum class Mode : std::uint8_t {
  nearest,
  nearest_exact,
  area,
  linear,
  cubic,
  smooth_linear,
  smooth_cubic,
  lanczos,
};

// The call has the output's sizes as its second argument, and ends with align_corners (from linear
// on) and one scale factor for each axis.
ops::Windows resize_windows(const Call& call, const Planes& planes, Mode mode) {
  const Sizes outputs = call.integers(1);
  need(std::ssize(outputs) == planes.axes());
  const int scales = call.size() - planes.axes();
  const bool corners = mode >= Mode::linear && call.flag(scales - 1);
  std::vector<ops::ResizeAxis> axes;
  bool shrinks = true;
  for (int axis = 0; axis < planes.axes(); ++axis) {
    need(outputs[axis] > 0 && outputs[axis] <= INT32_MAX);
    axes.push_back(
        {planes.size(axis), outputs[axis], {}, call.tensor(0).scalar_type() == at::kDouble});
    if (!call.is_none(scales + axis)) axes.back().scale_factor = call.real(scales + axis);
    shrinks = shrinks && ops::area_step(axes.back()) >= 1;
  }
  const auto taps = [&](const ops::ResizeAxis& axis) {
    switch (mode) {
      case Mode::area: return ops::area_taps(axis, shrinks);
      case Mode::linear: return ops::linear_taps(axis, corners);
      case Mode::cubic: return ops::cubic_taps(axis, corners);
      case Mode::smooth_linear: return ops::antialiased_taps(axis, corners, ops::Filter::triangle);
      case Mode::smooth_cubic: return ops::antialiased_taps(axis, corners, ops::Filter::cubic);
      case Mode::lanczos: return ops::antialiased_taps(axis, corners, ops::Filter::lanczos);
      default: return ops::nearest_taps(axis, mode == Mode::nearest_exact);
    }
  };
  ops::Windows windows;
  for (int axis = 0; axis < planes.axes(); ++axis) windows[planes.slot(axis)] = taps(axes[axis]);
  return windows;
}

// Copies values, where a window sum would turn -0 into +0.
Tensor select_nearest(Tensor x, const Planes& planes, const ops::Windows& windows) {
  const at::MemoryFormat format = x.suggest_memory_format();
  for (int axis = planes.axes() - 1; axis >= 0; --axis) {
    x = x.index_select(2 + axis, upload(x, windows[planes.slot(axis)].sources()));
  }
  return x.contiguous(format);
}

void add_interpolation(Table& table, const std::string& name, int axes, Mode mode) {
  table.define_any(name, [=](const Call& call) -> Results {
    const Tensor& x = call.tensor(0);
    const bool bytes = x.scalar_type() == at::kByte;
    need(x.dim() == axes + 2 && (bytes || x.is_floating_point()));
    const Planes planes(x.sizes(), axes);
    const ops::Windows windows = resize_windows(call, planes, mode);
    if (mode <= Mode::nearest_exact) return {select_nearest(x, planes, windows)};
    need(!bytes || axes == 2);
    const Tensor result = planes.sums(windows, bytes ? x.to(at::kFloat) : widened(x));
    return {(bytes ? result.clamp_(0, 255).round_() : result).to(x.scalar_type())};
  });
  table.define_floating(name + "_backward", [=](const Call& call) -> Results {
    const Sizes input_sizes = call.integers(2);
    need(std::ssize(input_sizes) == axes + 2);
    const Planes planes(input_sizes, axes);
    return {planes.sums_gradient(resize_windows(call, planes, mode), call.floating(0),
                                 call.floating(0))};
  });
}

Kernel padding_gradient(int axes, bool reflect) {
  return [=](const Call& call) -> Results {
    const Planes planes(call.floating(1).sizes(), axes);
    need(std::ssize(call.integers(2)) == int64_t{2} * axes);
    const Sizes padding = for_each_axis(call.integers(2), 2 * axes);
    ops::Windows windows;
    for (int axis = 0; axis < axes; ++axis) {
      // Pairs run from the last axis to the first.
      const int pair = 2 * (axes - 1 - axis);
      const int64_t size = planes.size(axis);
      need(padding[pair] + size + padding[pair + 1] > 0);
      need(!reflect || std::max(padding[pair], padding[pair + 1]) < size);
      windows[planes.slot(axis)] =
          ops::padding_taps(size, padding[pair], padding[pair + 1], reflect);
    }
    return {planes.sums_gradient(windows, call.floating(0), call.floating(1))};
  };
}

}  // namespace

void add_resizing(Table& table) {
  constexpr const char* kLinear[] = {"linear", "bilinear", "trilinear"};
  for (const int axes : {1, 2, 3}) {
    const std::string suffix = std::to_string(axes) + "d";
    add_interpolation(table, "upsample_" + (kLinear[axes - 1] + suffix), axes, Mode::linear);
    add_interpolation(table, "upsample_nearest" + suffix, axes, Mode::nearest);
    add_interpolation(table, "_upsample_nearest_exact" + suffix, axes, Mode::nearest_exact);
    table.define_floating("reflection_pad" + suffix + "_backward", padding_gradient(axes, true));
    table.define_floating("replication_pad" + suffix + "_backward", padding_gradient(axes, false));
  }
  add_interpolation(table, "upsample_bicubic2d", 2, Mode::cubic);
  add_interpolation(table, "_upsample_bilinear2d_aa", 2, Mode::smooth_linear);
  add_interpolation(table, "_upsample_bicubic2d_aa", 2, Mode::smooth_cubic);
  add_interpolation(table, "_upsample_lanczos2d_aa", 2, Mode::lanczos);
  add_interpolation(table, "_upsample_inter_area2d", 2, Mode::area);
}

}  // namespace samebits::bridge
