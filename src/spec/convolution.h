// Convolution and its two gradients. One and two dimensions are three with leading sizes of 1.
#pragma once

#include "spec/layout.h"
#include "spec/sums.h"

namespace samebits {

inline constexpr int kSpatialRank = 3;

struct Point {
  int64_t at[kSpatialRank];

  SAMEBITS_INLINE int64_t operator[](int axis) const { return at[axis]; }
  SAMEBITS_INLINE int64_t& operator[](int axis) { return at[axis]; }
};

struct ConvolutionShape {
  int64_t groups;
  Point stride;
  Point padding;
  Point dilation;
};

enum class ConvolutionPass : std::uint8_t { forward, input_gradient, weight_gradient };

// x is [sample, channel, 3 axes], w is [channel of y, channel of x in the group, 3 axes], and y is
// like x. The forward pass writes y, and each gradient takes y's gradient and writes x's or w's.
// `bias` is optional, with one element for each channel written; the weight gradient has none.
template <class T>
struct ConvolutionArgs {
  ConvolutionPass pass;
  ConvolutionShape shape;
  Output<T> x;
  Output<T> w;
  Output<T> y;
  const T* bias = nullptr;

  SAMEBITS_INLINE const Output<T>& written() const {
    if (pass == ConvolutionPass::forward) return y;
    return pass == ConvolutionPass::input_gradient ? x : w;
  }
};

// The number of positions in the last three dimensions of a five-dimensional tensor.
template <class T>
SAMEBITS_INLINE int64_t plane_size(const View<T>& view) {
  return view.size(2) * view.size(3) * view.size(4);
}

template <class T>
SAMEBITS_INLINE Point point_in(const View<T>& view, int64_t position) {
  const int64_t row = position / view.size(4);
  return {{row / view.size(3), row % view.size(3), position % view.size(4)}};
}

namespace spec {

// The address of channel 0 at a point, or null where the point lies outside.
template <class T>
SAMEBITS_INLINE const T* channels_at(const View<T>& view, int64_t outer, const Point& point) {
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    if (point[axis] < 0 || point[axis] >= view.size(2 + axis)) return nullptr;
  }
  return &view(outer, 0, point[0], point[1], point[2]);
}

SAMEBITS_INLINE Point tapped_point(const ConvolutionShape& shape, const Point& out,
                                   const Point& tap) {
  Point in{};
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    in[axis] =
        out[axis] * shape.stride[axis] + tap[axis] * shape.dilation[axis] - shape.padding[axis];
  }
  return in;
}

template <class T>
SAMEBITS_INLINE T convolve_element(const ConvolutionArgs<T>& args, int64_t sample, int64_t channel,
                                   const Point& point) {
  const int64_t inputs = args.w.size(1);
  const int64_t first = channel / (args.w.size(0) / args.shape.groups) * inputs;
  ChainSum<T> sum;
  for (int64_t t = 0; t < plane_size(args.w); ++t) {
    const Point tap = point_in(args.w, t);
    const T* x = channels_at(args.x, sample, tapped_point(args.shape, point, tap));
    const T* w = &args.w(channel, 0, tap[0], tap[1], tap[2]);
    for (int64_t c = 0; c < inputs; ++c) {
      sum.add_product(x == nullptr ? 0 : x[(first + c) * args.x.stride(1)],
                      w[c * args.w.stride(1)]);
    }
  }
  return sum.total();
}

template <class T>
SAMEBITS_INLINE T input_gradient_element(const ConvolutionArgs<T>& args, int64_t sample,
                                         int64_t channel, const Point& point) {
  const ConvolutionShape& shape = args.shape;
  const int64_t outputs = args.w.size(0) / shape.groups;
  const int64_t first = channel / args.w.size(1) * outputs;
  ChainSum<T> sum;
  for (int64_t t = 0; t < plane_size(args.w); ++t) {
    const Point tap = point_in(args.w, t);
    Point out{};
    bool skipped = false;
    for (int axis = 0; axis < kSpatialRank; ++axis) {
      const int64_t reach = point[axis] + shape.padding[axis] - tap[axis] * shape.dilation[axis];
      skipped = skipped || reach % shape.stride[axis] != 0;
      out[axis] = reach / shape.stride[axis];
    }
    if (skipped) continue;
    const T* y = channels_at(args.y, sample, out);
    const T* w = &args.w(0, channel % args.w.size(1), tap[0], tap[1], tap[2]);
    for (int64_t c = first; c < first + outputs; ++c) {
      sum.add_product(y == nullptr ? 0 : y[c * args.y.stride(1)], w[c * args.w.stride(0)]);
    }
  }
  return sum.total();
}

template <class T>
SAMEBITS_INLINE T weight_gradient_element(const ConvolutionArgs<T>& args, int64_t output,
                                          int64_t input, const Point& tap) {
  const int64_t channel = output / (args.w.size(0) / args.shape.groups) * args.w.size(1) + input;
  ChainSum<T> sum;
  for (int64_t sample = 0; sample < args.y.size(0); ++sample) {
    for (Point out{}; out[0] < args.y.size(2); ++out[0]) {
      for (out[1] = 0; out[1] < args.y.size(3); ++out[1]) {
        for (out[2] = 0; out[2] < args.y.size(4); ++out[2]) {
          const T* x = channels_at(args.x, sample, tapped_point(args.shape, out, tap));
          sum.add_product(x == nullptr ? 0 : x[channel * args.x.stride(1)],
                          args.y(sample, output, out[0], out[1], out[2]));
        }
      }
    }
  }
  return sum.total();
}

// The element [outer, channel, point] of the tensor that the pass writes.
template <class T>
SAMEBITS_INLINE T convolution_element(const ConvolutionArgs<T>& args, int64_t outer,
                                      int64_t channel, const Point& point) {
  if (args.pass == ConvolutionPass::weight_gradient) {
    return weight_gradient_element(args, outer, channel, point);
  }
  const T sum = args.pass == ConvolutionPass::forward
                    ? convolve_element(args, outer, channel, point)
                    : input_gradient_element(args, outer, channel, point);
  return args.bias == nullptr ? sum : sum + args.bias[channel];
}

// Writes one element of that tensor, by its row-major number.
template <class T>
SAMEBITS_INLINE void write_convolution_element(const ConvolutionArgs<T>& args, int64_t element) {
  const Output<T>& out = args.written();
  const int64_t plane = element / plane_size(out);
  out.data[out.layout.offset(element)] = convolution_element(
      args, plane / out.size(1), plane % out.size(1), point_in(out, element % plane_size(out)));
}

}  // namespace spec
}  // namespace samebits
