// Convolutions, pooling and interpolation.
#include <algorithm>

#include "cases.h"
#include "composite/windows.h"

namespace samebits::test {
namespace {

template <class T>
void convolution(Arena& arena, const Device& device) {
  const bool depthwise = arena.one_in(5);
  const int64_t groups = depthwise ? arena.size(40) : arena.one_in(3) ? arena.size(3) : 1;
  const Sizes channels = depthwise ? Sizes{1, 1} : arena.sizes(2, 1000 / groups);
  const int64_t samples = arena.size(3);
  const auto axes = static_cast<int>(arena.between(1, 3));
  const Sizes taps = arena.sizes(axes, 12);
  const int64_t products = groups * channels[0] * channels[1] * samples * 12;
  const Sizes outputs = arena.sizes(axes, std::clamp<int64_t>(600000 / products, 4, 3000));
  ConvolutionShape shape{groups, {{1, 1, 1}}, {}, {{1, 1, 1}}};
  Sizes x{samples, groups * channels[0], 1, 1, 1};
  Sizes w{groups * channels[1], channels[0], 1, 1, 1};
  Sizes y{samples, groups * channels[1], 1, 1, 1};
  for (int i = 0, axis = kSpatialRank - axes; i < axes; ++i, ++axis) {
    shape.stride[axis] = arena.one_in(2) ? 1 : arena.size(3);
    shape.dilation[axis] = arena.one_in(2) ? 1 : arena.size(3);
    const int64_t reach = (outputs[i] - 1) * shape.stride[axis] +
                          (taps[i] - 1) * shape.dilation[axis] +
                          arena.between(1, shape.stride[axis]);
    shape.padding[axis] = arena.between(0, lesser(3, (reach - 1) / 2));
    x[2 + axis] = reach - 2 * shape.padding[axis];
    w[2 + axis] = taps[i];
    y[2 + axis] = outputs[i];
  }
  ConvolutionArgs<T> args{static_cast<ConvolutionPass>(arena.between(0, 2)), shape,
                          arena.tensor<T>(x), arena.tensor<T>(w), arena.tensor<T>(y)};
  if (args.pass != ConvolutionPass::weight_gradient && arena.one_in(2)) {
    args.bias = arena.array<T>(args.written().size(1));
  }
  device.run(args);
}

// Channels-first planes whose rows fill vectors, some cut into bands or several chains deep.
template <class T>
void plane_convolution(Arena& arena, const Device& device) {
  const bool depthwise = arena.one_in(3);
  const int64_t groups = depthwise ? arena.size(7) : arena.size(2);
  const Sizes channels = depthwise         ? Sizes{1, 1}
                         : arena.one_in(4) ? Sizes{arena.between(40, 90), arena.size(3)}
                                           : Sizes{arena.size(3), arena.size(26)};
  const int64_t samples = arena.size(3);
  const auto first_axis = static_cast<int>(arena.between(0, 2));
  ConvolutionShape shape{groups, {{1, 1, 1}}, {}, {{1, 1, 1}}};
  Sizes x{samples, groups * channels[0], 1, 1, 1};
  Sizes w{groups * channels[1], channels[0], 1, 1, 1};
  Sizes y{samples, groups * channels[1], 1, 1, 1};
  const int64_t longest[kSpatialRank][kSpatialRank] = {{3, 8, 40}, {1, 24, 48}, {1, 1, 900}};
  for (int axis = first_axis; axis < kSpatialRank; ++axis) {
    shape.stride[axis] = arena.one_in(3) ? arena.size(3) : 1;
    shape.dilation[axis] = arena.one_in(4) ? 2 : 1;
    w[2 + axis] = arena.between(1, axis == 0 ? 2 : 4);
    y[2 + axis] = arena.between(1 + longest[first_axis][axis] / 4, longest[first_axis][axis]);
    const int64_t reach = (y[2 + axis] - 1) * shape.stride[axis] +
                          (w[2 + axis] - 1) * shape.dilation[axis] +
                          arena.between(1, shape.stride[axis]);
    shape.padding[axis] = arena.between(0, lesser(2, (reach - 1) / 2));
    x[2 + axis] = reach - 2 * shape.padding[axis];
  }
  const Arena::Strides strides = arena.one_in(4) ? adjacent_rows : contiguous;
  ConvolutionArgs<T> args{static_cast<ConvolutionPass>(arena.between(0, 1)), shape,
                          arena.tensor<T>(x, strides), arena.tensor<T>(w, strides),
                          arena.tensor<T>(y, strides)};
  if (arena.one_in(2)) args.bias = arena.array<T>(args.written().size(1));
  device.run(args);
}

// The usual kernels, with enough channels to fill vectors, in both layouts.
template <class T>
void depthwise(Arena& arena, const Device& device) {
  const Sizes s{arena.size(2), arena.between(16, 70), arena.size(9), arena.size(17)};
  const Sizes taps{arena.between(1, 7), 2 * arena.between(1, 3) + 1};
  const int64_t dilation = arena.size(2);
  const Sizes reach{s[2] + (taps[0] - 1) * dilation, s[3] + taps[1] - 1};
  const Point padding{
      {0, arena.between(0, (reach[0] - 1) / 2), arena.between(0, (reach[1] - 1) / 2)}};
  const bool channels_last = arena.one_in(2);
  const auto planes = [&](int64_t height, int64_t width) {
    if (!channels_last) return arena.tensor<T>({s[0], s[1], 1, height, width}, contiguous);
    return arena.tensor<T>({s[0], width, 1, height, s[1]}, adjacent_rows).transpose(1, 4);
  };
  ConvolutionArgs<T> args{static_cast<ConvolutionPass>(arena.between(0, 1)),
                          {s[1], {{1, 1, 1}}, padding, {{1, dilation, 1}}},
                          planes(reach[0] - 2 * padding[1], reach[1] - 2 * padding[2]),
                          arena.tensor<T>({s[1], 1, 1, taps[0], taps[1]}),
                          planes(s[2], s[3])};
  if (arena.one_in(2)) args.bias = arena.array<T>(s[1]);
  device.run(args);
}

// Some positions are chosen more often than one chain is long.
void scattered_maxima(Arena& arena, const Device& device) {
  const Sizes s{arena.size(3), arena.size(8), arena.size(900)};
  const int64_t inputs = arena.size(2000);
  const View<int64_t> positions = arena.tensor<int64_t>(s, contiguous);
  for (int64_t i = 0; i < positions.layout.count(); ++i) {
    positions.data[i] = arena.between(0, inputs - 1);
  }
  const Input<float> d_out = arena.tensor(s, any);
  composite::window_maxima_gradient(device, d_out, positions,
                                    arena.tensor({s[0], s[1], inputs}, adjacent_rows));
}

composite::Taps any_taps(Arena& arena, int64_t inputs) {
  const int64_t outputs = arena.size(2 * inputs);
  const int64_t kernel = arena.size(lesser(inputs, 5));
  switch (arena.between(0, 4)) {
    case 0: return composite::adaptive_taps(inputs, outputs);
    case 1: return composite::linear_taps({inputs, outputs, {}}, arena.one_in(2));
    case 2: return composite::nearest_taps({inputs, outputs, {}}, arena.one_in(2));
    case 3: return composite::padding_taps(inputs, kernel - 1, kernel / 2, arena.one_in(2));
    default:
      return composite::pool_taps(
          inputs, {kernel, arena.size(3), arena.between(0, kernel / 2), 1, arena.one_in(2)});
  }
}

template <class T>
void windows(Arena& arena, const Device& device) {
  const Sizes inputs = arena.sizes(5, 60000);
  Sizes outputs = inputs;
  composite::Averages pool;
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    pool.set_axis(axis, any_taps(arena, inputs[2 + axis]));
    outputs[2 + axis] = pool.windows[axis].outputs();
  }
  const Output<T> x = arena.tensor<T>(inputs);
  const Output<T> out = arena.tensor<T>(outputs);
  switch (arena.between(0, 4)) {
    case 0: return composite::window_sums(device, pool.windows, x, out);
    case 1: return composite::window_sums_gradient(device, pool.windows, out, x);
    case 2: return composite::window_averages(device, pool, x, out);
    case 3: return composite::window_averages_gradient(device, pool, out, x);
    default:
      composite::window_maxima(device, pool.windows, x, out,
                               static_cast<int64_t*>(arena.memory(Type::int64, out.layout)));
  }
}

}  // namespace

std::vector<Family> window_families() {
  return {
      {"convolution", convolution<float>, 400},
      {"convolution_float64", convolution<double>, 120},
      {"plane_convolution", plane_convolution<float>, 60},
      {"plane_convolution_float64", plane_convolution<double>, 16},
      {"depthwise", depthwise<float>, 40},
      {"depthwise_float64", depthwise<double>, 12},
      {"scattered_maxima", scattered_maxima, 30},
      {"windows", windows<float>, 150},
      {"windows_float64", windows<double>, 50},
  };
}

}  // namespace samebits::test
