// Kernels in which each output reads a window of its own channel: pooling, interpolation, and the
// gradients of those and of padding. Tensors are [sample, channel, 3 axes].
#pragma once

#include "spec/convolution.h"
#include "spec/reduce.h"

namespace samebits {

// Along one axis, output i reads the taps from starts[i] up to starts[i + 1]. In host memory.
template <class T>
struct AxisTaps {
  const int64_t* starts;
  const int64_t* sources;
  const T* weights;
};

// A window is the product of three axes' taps, in row-major order.
template <class T>
struct WindowArgs {
  Input<T> x;
  Output<T> out;
  AxisTaps<T> taps[kSpatialRank];
  // Null for a weighted sum. Otherwise the kernel takes each window's maximum, and writes its
  // row-major position in the plane here, in out's layout. No window may then be empty.
  int64_t* positions = nullptr;
};

// A window's divisor is (depth * height) * width, of one number for each output of the forward pass
// along each axis. The forward pass divides its sums, and the gradient its inputs.
template <class T>
struct WindowAverageArgs {
  WindowArgs<T> sums;
  const T* divisors[kSpatialRank];  // in host memory
  bool is_gradient;
};

// `windows` has the gradient's taps, from d_out to d_x. An element of d_x is the chain sum of those
// of its taps whose position names it.
template <class T>
struct WindowMaximaGradientArgs {
  WindowArgs<T> windows;
  View<const int64_t> positions;  // with d_out's sizes, each inside its own window
};

namespace spec {

// Calls `visit(row-major position, offset, weight)` for each tap of the window.
template <class Args, class Visit>
SAMEBITS_INLINE void for_each_tap(const Args& args, const Point& point, Visit visit) {
  const auto& [depth, height, width] = args.taps;
  for (int64_t d = depth.starts[point[0]]; d < depth.starts[point[0] + 1]; ++d) {
    for (int64_t h = height.starts[point[1]]; h < height.starts[point[1] + 1]; ++h) {
      const int64_t row = depth.sources[d] * args.x.size(3) + height.sources[h];
      const int64_t offset =
          depth.sources[d] * args.x.stride(2) + height.sources[h] * args.x.stride(3);
      for (int64_t w = width.starts[point[2]]; w < width.starts[point[2] + 1]; ++w) {
        visit(row * args.x.size(4) + width.sources[w], offset + width.sources[w] * args.x.stride(4),
              depth.weights[d] * height.weights[h] * width.weights[w]);
      }
    }
  }
}

template <class Args>
SAMEBITS_INLINE void window_element(const Args& args, int64_t sample, int64_t channel,
                                    const Point& point) {
  using T = typename std::remove_cvref_t<decltype(Args::x)>::Value;
  const T* x = &args.x(sample, channel);
  T& out = args.out(sample, channel, point[0], point[1], point[2]);
  if (args.positions == nullptr) {
    ChainSum<T> sum;
    for_each_tap(args, point,
                 [&](int64_t, int64_t offset, T weight) { sum.add_product(weight, x[offset]); });
    out = sum.total();
    return;
  }
  T best = 0;
  int64_t where = -1;
  for_each_tap(args, point, [&](int64_t position, int64_t offset, T) {
    if (where < 0 || displaces(x[offset], best)) {
      best = x[offset];
      where = position;
    }
  });
  out = best;
  args.positions[&out - args.out.data] = where;
}

}  // namespace spec
}  // namespace samebits
