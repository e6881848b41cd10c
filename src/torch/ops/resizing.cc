// Interpolation, and the gradients of padding.
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/window_shape.h"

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

struct ResizeOptions {
  using Scale = std::optional<double>;
  using Fields = FieldTypes<Sizes, bool, Scale, Scale, Scale>;
  Sizes outputs;
  bool align_corners;
  Scale scales[kSpatialRank];  // by slot
};

composite::Windows resize_windows(const ResizeOptions& options, const WindowShape& shape, Mode mode,
                                  at::ScalarType type) {
  const Sizes& outputs = options.outputs;
  decline_unless(std::ssize(outputs) == shape.axes(), "an output size for each axis");
  const bool corners = options.align_corners;
  std::vector<composite::ResizeAxis> axes;
  bool shrinks = true;
  for (int axis = 0; axis < shape.axes(); ++axis) {
    decline_unless(outputs[axis] > 0 && outputs[axis] <= INT32_MAX,
                   "positive output sizes below 2^31");
    axes.push_back(
        {shape.size(axis), outputs[axis], options.scales[shape.slot(axis)], type == at::kDouble});
    shrinks = shrinks && composite::area_step(axes.back()) >= 1;
  }
  const auto taps = [&](const composite::ResizeAxis& axis) {
    switch (mode) {
      case Mode::area: return composite::area_taps(axis, shrinks);
      case Mode::linear: return composite::linear_taps(axis, corners);
      case Mode::cubic: return composite::cubic_taps(axis, corners);
      case Mode::smooth_linear:
        return composite::antialiased_taps(axis, corners, composite::Filter::triangle);
      case Mode::smooth_cubic:
        return composite::antialiased_taps(axis, corners, composite::Filter::cubic);
      case Mode::lanczos:
        return composite::antialiased_taps(axis, corners, composite::Filter::lanczos);
      default: return composite::nearest_taps(axis, mode == Mode::nearest_exact);
    }
  };
  composite::Windows windows;
  for (int axis = 0; axis < shape.axes(); ++axis) windows[shape.slot(axis)] = taps(axes[axis]);
  return windows;
}

// Copies values, where a window sum would turn -0 into +0.
Tensor select_nearest(Tensor x, const WindowShape& shape, const composite::Windows& windows) {
  const at::MemoryFormat format = x.suggest_memory_format();
  for (int axis = shape.axes() - 1; axis >= 0; --axis) {
    x = x.index_select(2 + axis, upload(x, windows[shape.slot(axis)].sources()));
  }
  return x.contiguous(format);
}

void define_interpolation(OpRegistry& registry, const std::string& name, int axes, Mode mode) {
  const std::string names = "output_size, align_corners?, scales_d?, scales_h?, scales_w|scales";
  registry.define(
      name + "(self, " + names + ")",
      [=](const Tensor& x, const ResizeOptions& options) -> Results {
        const bool bytes = x.scalar_type() == at::kByte;
        decline_type_unless(bytes || x.is_floating_point(), x.scalar_type());
        decline_unless(x.dim() == axes + 2, "samples, channels and every axis");
        const WindowShape shape(x.sizes(), axes);
        const composite::Windows windows = resize_windows(options, shape, mode, x.scalar_type());
        if (mode <= Mode::nearest_exact) return {select_nearest(x, shape, windows)};
        decline_type_unless(!bytes || axes == 2, at::kByte);
        const Tensor result = shape.sums(windows, bytes ? x.to(at::kFloat) : widened(x));
        return {(bytes ? result.clamp_(0, 255).round_() : result).to(x.scalar_type())};
      });
  registry.define_floating(
      name + "_backward(grad_output, input_size, " + names + ")",
      [=](const RealTensor& gradient, const Sizes& input_sizes,
          const ResizeOptions& options) -> Results {
        decline_unless(std::ssize(input_sizes) == axes + 2, "an input size for every dimension");
        const WindowShape shape(input_sizes, axes);
        return {shape.sums_gradient(resize_windows(options, shape, mode, gradient.scalar_type()),
                                    gradient, gradient)};
      });
}

Kernel padding_gradient(int axes, bool reflect) {
  return [=](const RealTensor& gradient, const RealTensor& x,
             const Sizes& given_padding) -> Results {
    const WindowShape shape(x.sizes(), axes);
    decline_unless(std::ssize(given_padding) == int64_t{2} * axes, "two paddings for each axis");
    const Sizes padding = for_each_axis(given_padding, 2 * axes);
    composite::Windows windows;
    for (int axis = 0; axis < axes; ++axis) {
      // Pairs run from the last axis to the first.
      const int pair = 2 * (axes - 1 - axis);
      const int64_t size = shape.size(axis);
      decline_unless(padding[pair] + size + padding[pair + 1] > 0, "an output that is not empty");
      decline_unless(!reflect || std::max(padding[pair], padding[pair + 1]) < size,
                     "less padding than the axis is long");
      windows[shape.slot(axis)] =
          composite::padding_taps(size, padding[pair], padding[pair + 1], reflect);
    }
    return {shape.sums_gradient(windows, gradient, x)};
  };
}

const OpModule kResizingOps([](OpRegistry& registry) {
  constexpr const char* kLinear[] = {"linear", "bilinear", "trilinear"};
  for (const int axes : {1, 2, 3}) {
    const std::string suffix = std::to_string(axes) + "d";
    define_interpolation(registry, "upsample_" + (kLinear[axes - 1] + suffix), axes, Mode::linear);
    define_interpolation(registry, "upsample_nearest" + suffix, axes, Mode::nearest);
    define_interpolation(registry, "_upsample_nearest_exact" + suffix, axes, Mode::nearest_exact);
    const std::string backward = suffix + "_backward(grad_output, self, padding)";
    registry.define_floating("reflection_pad" + backward, padding_gradient(axes, true));
    registry.define_floating("replication_pad" + backward, padding_gradient(axes, false));
  }
  define_interpolation(registry, "upsample_bicubic2d", 2, Mode::cubic);
  define_interpolation(registry, "_upsample_bilinear2d_aa", 2, Mode::smooth_linear);
  define_interpolation(registry, "_upsample_bicubic2d_aa", 2, Mode::smooth_cubic);
  define_interpolation(registry, "_upsample_lanczos2d_aa", 2, Mode::lanczos);
  define_interpolation(registry, "_upsample_inter_area2d", 2, Mode::area);
});

}  // namespace
}  // namespace samebits::bridge
