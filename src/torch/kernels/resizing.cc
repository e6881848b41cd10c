// Interpolation, and the gradients of padding.
#include "torch/planes.h"
#include "torch/table.h"

namespace samebits::bridge {
namespace {

enum class Mode : std::uint8_t { linear, nearest, nearest_exact };

// The call has the output's sizes as its second argument, and ends with align_corners (if linear)
// and one scale factor for each axis.
ops::Windows resize_windows(const Call& call, const Planes& planes, Mode mode) {
  const Sizes outputs = call.integers(1);
  need(std::ssize(outputs) == planes.axes());
  const int scales = call.size() - planes.axes();
  ops::Windows windows;
  for (int axis = 0; axis < planes.axes(); ++axis) {
    need(outputs[axis] > 0 && outputs[axis] <= INT32_MAX);
    ops::ResizeAxis resize{planes.size(axis), outputs[axis], {}};
    if (!call.is_none(scales + axis)) resize.scale_factor = call.real(scales + axis);
    windows[planes.slot(axis)] = mode == Mode::linear
                                     ? ops::linear_taps(resize, call.flag(scales - 1))
                                     : ops::nearest_taps(resize, mode == Mode::nearest_exact);
  }
  return windows;
}

// Copies values, where a window sum would turn -0 into +0.
Tensor select_nearest(Tensor x, const Planes& planes, const ops::Windows& windows) {
  const at::MemoryFormat format = x.suggest_memory_format();
  for (int axis = planes.axes() - 1; axis >= 0; --axis) {
    const std::vector<int64_t>& sources = windows[planes.slot(axis)].sources();
    const Tensor index =
        allocate(x, {std::ssize(sources)}, at::MemoryFormat::Contiguous, at::kLong);
    std::copy(sources.begin(), sources.end(), out<int64_t>(index).data);
    x = x.index_select(2 + axis, index);
  }
  return x.contiguous(format);
}

Results input_gradient(const Tensor& gradient, const Tensor& like, const Planes& planes,
                       const ops::Windows& windows) {
  const Input d_out = planes.read_gradient(gradient, windows);
  const Tensor d_x = planes.new_input(like);
  ops::window_sums_gradient(device(), windows, d_out, planes.write(d_x));
  return {d_x};
}

void add_interpolation(Table& table, const std::string& name, int axes, Mode mode) {
  table.define(name, [=](const Call& call) -> Results {
    const Tensor& x = call.floats(0);
    need(x.dim() == axes + 2);
    const Planes planes(x.sizes(), axes);
    const ops::Windows windows = resize_windows(call, planes, mode);
    if (mode != Mode::linear) return {select_nearest(x, planes, windows)};
    const Tensor result = planes.new_output(x, windows);
    ops::window_sums(device(), windows, planes.read(x), planes.write(result));
    return {result};
  });
  table.define(name + "_backward", [=](const Call& call) {
    const Sizes input_sizes = call.integers(2);
    need(std::ssize(input_sizes) == axes + 2);
    const Planes planes(input_sizes, axes);
    return input_gradient(call.floats(0), call.floats(0), planes,
                          resize_windows(call, planes, mode));
  });
}

Kernel padding_gradient(int axes, bool reflect) {
  return [=](const Call& call) {
    const Planes planes(call.floats(1).sizes(), axes);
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
    return input_gradient(call.floats(0), call.floats(1), planes, windows);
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
    table.define("reflection_pad" + suffix + "_backward", padding_gradient(axes, true));
    table.define("replication_pad" + suffix + "_backward", padding_gradient(axes, false));
  }
}

}  // namespace samebits::bridge
