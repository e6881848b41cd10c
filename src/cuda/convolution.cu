// Convolution and both gradients as implicit GEMMs (gemm.h, implicit_gemm.h), with one batch for
// each group. Dilation only changes the steps of the taps.
#include <array>

#include "cuda/gemm.h"
#include "cuda/implicit_gemm.h"
#include "cuda/kernels.h"

namespace samebits::cuda {
namespace {

// Indices start + i * step along one axis.
struct Walk {
  int64_t size, start, step;
};

using Walks = std::array<Walk, kSpatialRank>;

template <class Make>
Walks for_axes(const Make& make) {
  return {make(0), make(1), make(2)};
}

template <class T>
Walks whole(const Output<T>& tensor) {
  return for_axes([&](int axis) { return Walk{tensor.size(2 + axis), 0, 1}; });
}

template <class T>
IndexMap& add_walks(IndexMap& map, const Output<T>& tensor, const Walks& walks) {
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    map.axis(tensor, axis, walks[axis].size, walks[axis].start, walks[axis].step);
  }
  return map;
}

// Counts through (sample, position).
template <class T>
IndexMap positions(const Output<T>& tensor, const Walks& walks) {
  IndexMap map;
  return add_walks(map.digit(tensor.size(0), tensor.stride(0)), tensor, walks);
}

// Counts through (tap, channel), with the channels in dimension `dim`.
template <class T>
IndexMap taps(const Output<T>& tensor, const Walks& walks, int dim, int64_t channels) {
  IndexMap map;
  return add_walks(map, tensor, walks).digit(channels, tensor.stride(dim));
}

template <class T>
IndexMap channels(const Output<T>& tensor, int dim, int64_t count) {
  return IndexMap().digit(count, tensor.stride(dim));
}

template <class T>
class Convolution {
 public:
  Convolution(const Queue& queue, const ConvolutionArgs<T>& args)
      : queue_(queue),
        args_(args),
        inputs_(args.w.size(1)),
        outputs_(args.w.size(0) / args.shape.groups) {}

  void forward() const {
    const auto& [pass, shape, x, w, y, bias] = args_;
    run({w, 0, outputs_, channels(w, 0, outputs_), taps(w, whole(w), 1, inputs_)},
        {x, 1, inputs_, positions(x, windows()), taps(x, dilated_taps(), 1, inputs_)},
        {y, 1, outputs_, channels(y, 1, outputs_), positions(y, whole(y))});
  }

  // Taps and channels are columns here, not terms, so their order may follow the memory of x.
  void weight_gradient() const {
    const auto& [pass, shape, x, w, y, bias] = args_;
    const auto columns = [&](const Output<T>& tensor, const Walks& walks) {
      if (args_.x.stride(1) == 1) return taps(tensor, walks, 1, inputs_);
      IndexMap map = channels(tensor, 1, inputs_);
      return add_walks(map, tensor, walks);
    };
    run({y, 1, outputs_, channels(y, 1, outputs_), positions(y, whole(y))},
        {x, 1, inputs_, columns(x, dilated_taps()), positions(x, windows())},
        {w, 0, outputs_, channels(w, 0, outputs_), columns(w, whole(w))});
  }

  // The inputs whose coordinates leave the same remainders by the stride are reached by the same
  // taps, and make one GEMM.
  void input_gradient() const {
    const Output<T>& x = args_.x;
    const auto phases = [&](int axis) {
      return lesser(args_.shape.stride[axis], x.size(2 + axis));
    };
    for (Point phase{}; phase[0] < phases(0); ++phase[0]) {
      for (phase[1] = 0; phase[1] < phases(1); ++phase[1]) {
        for (phase[2] = 0; phase[2] < phases(2); ++phase[2]) input_gradient(phase);
      }
    }
  }

 private:
  Walks windows() const {
    return for_axes([&](int axis) {
      return Walk{args_.y.size(2 + axis), -args_.shape.padding[axis], args_.shape.stride[axis]};
    });
  }

  Walks dilated_taps() const {
    return for_axes([&](int axis) {
      return Walk{args_.w.size(2 + axis), 0, args_.shape.dilation[axis]};
    });
  }

  void input_gradient(const Point& phase) const {
    const auto& [pass, shape, x, w, y, bias] = args_;
    Walks x_points{}, y_points{}, w_taps{}, y_taps{};
    for (int axis = 0; axis < kSpatialRank; ++axis) {
      const int64_t stride = shape.stride[axis];
      const int64_t dilation = shape.dilation[axis];
      const int64_t kernel = w.size(2 + axis);
      const auto reach = [&](int64_t tap) {
        return phase[axis] + args_.shape.padding[axis] - tap * dilation;
      };
      int64_t first = 0;
      while (first < kernel && reach(first) % stride != 0) ++first;
      const int64_t period = stride / std::gcd(stride, dilation);
      const int64_t points = ceil_div(x.size(2 + axis) - phase[axis], stride);
      x_points[axis] = {points, phase[axis], stride};
      y_points[axis] = {points, 0, 1};
      w_taps[axis] = {ceil_div(kernel - first, period), first, period};
      y_taps[axis] = {w_taps[axis].size, reach(first) / stride, -period * dilation / stride};
    }
    run({w, 0, outputs_, channels(w, 1, inputs_), taps(w, w_taps, 0, outputs_)},
        {y, 1, outputs_, positions(y, y_points), taps(y, y_taps, 1, outputs_)},
        {x, 1, inputs_, channels(x, 1, inputs_), positions(x, x_points)});
  }

  void run(const ImplicitOperand<T>& a, const ImplicitOperand<T>& b,
           const ImplicitOperand<T>& out) const {
    const int64_t rows = a.rows.count();
    const Gemm<ImplicitOperand<T>> problem{
        {args_.shape.groups, rows, b.rows.count(), a.terms.count()},
        a,
        b,
        out,
        {args_.bias, rows, 1, 0},
        1};
    gemm(queue_, "a convolution", out.along_terms ? problem : problem.transposed());
  }

  const Queue& queue_;
  const ConvolutionArgs<T>& args_;
  int64_t inputs_;  // of a group
  int64_t outputs_;
};

template <class T>
bool fits_places(const ConvolutionArgs<T>& args) {
  for (const Output<T>* tensor : {&args.x, &args.w, &args.y}) {
    int64_t last = 0;
    for (int d = 0; d < tensor->layout.rank; ++d) last += (tensor->size(d) - 1) * tensor->stride(d);
    if (last > UINT32_MAX) return false;
  }
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    const int64_t reach = args.x.size(2 + axis) + 2 * args.shape.padding[axis];
    if (reach + args.w.size(2 + axis) * args.shape.dilation[axis] >= kCoordinateLimit) return false;
  }
  return true;
}

// For tensors beyond 2^32 elements, or axes beyond 2^29.
template <class T>
struct ConvolutionElement {
  ConvolutionArgs<T> args;

  SAMEBITS_DEVICE void operator()(int64_t i) const { spec::write_convolution_element(args, i); }
};

}  // namespace

template <class T>
void run(const Queue& queue, const ConvolutionArgs<T>& args) {
  if (!fits_places(args)) {
    return launch_each(queue, "a convolution", args.written().layout.count(),
                       ConvolutionElement<T>{args});
  }
  const Convolution<T> convolution(queue, args);
  switch (args.pass) {
    case ConvolutionPass::forward: return convolution.forward();
    case ConvolutionPass::input_gradient: return convolution.input_gradient();
    case ConvolutionPass::weight_gradient: return convolution.weight_gradient();
  }
}

SAMEBITS_REAL_TYPES(SAMEBITS_CUDA_KERNEL, ConvolutionArgs)

}  // namespace samebits::cuda
