// Convolution and its gradients, as implicit GEMMs (see gemm.h) over a zero-padded tensor.
//
// Stride and dilation are only strides of the operands' layouts, so they cost nothing. The input
// gradient takes one GEMM for each phase of the stride. Channels-first planes that fill vectors go
// to direct_convolution.cc instead, and the usual depthwise kernels to depthwise.cc.
#include "spec/convolution.h"

#include <array>
#include <numeric>

#include "cpu/buffer.h"
#include "cpu/copy.h"
#include "cpu/direct_convolution.h"
#include "cpu/gemm.h"

namespace samebits::cpu {
namespace {

// A tensor that reads as zero for a margin around each plane. It is a copy only where needed.
template <class T>
class Padded {
 public:
  Padded(const Machine& machine, const Input<T>& source, const Point& before, const Point& after,
         bool depthwise)
      : view_(source) {
    Output<T> whole{nullptr, source.layout};
    for (int axis = 0; axis < kSpatialRank; ++axis) {
      whole.layout[2 + axis].size += before[axis] + after[axis];
    }
    if (!depthwise && whole.layout.count() == source.layout.count()) return;
    const int64_t size = choose_strides(whole.layout, depthwise || source.stride(1) == 1);
    memory_ = allocate<T>(size + kMaxLanes);
    std::fill_n(&memory_[size], kMaxLanes, T(0));
    whole.data = memory_.get();
    Output<T> inside = whole;
    for (int axis = 0; axis < kSpatialRank; ++axis) {
      inside = inside.narrow(2 + axis, before[axis], source.size(2 + axis));
    }
    view_ = inside;
    if (whole.stride(1) != 1) {
      fill_planes(machine, whole, inside, source);
      return;
    }
    static constexpr T kZero = 0;
    for (int axis = 0; axis < kSpatialRank; ++axis) {
      const int dim = 2 + axis;
      for (const Output<T>& margin :
           {whole.narrow(dim, 0, before[axis]),
            whole.narrow(dim, before[axis] + source.size(dim), after[axis])}) {
        copy(machine, margin, {&kZero, Layout().broadcast_to(margin.layout)});
      }
      whole = whole.narrow(dim, before[axis], source.size(dim));
    }
    copy(machine, inside, source);
  }

  // Has the source's sizes and origin.
  const Input<T>& view() const { return view_; }

 private:
  // The margins share their cache lines with the values, so a few planes at a time get both.
  static void fill_planes(const Machine& machine, const Output<T>& whole, const Output<T>& inside,
                          const Input<T>& source) {
    const int64_t plane = whole.stride(1);
    const int64_t step = ceil_div(kMinimumTaskWork, plane);
    const int64_t parts = ceil_div(whole.size(1), step);
    const int64_t work = lesser(step, whole.size(1)) * plane;
    parallel_each(machine.pool, whole.size(0) * parts, work, [&](int64_t task) {
      const int64_t first = task % parts * step;
      const int64_t count = lesser(step, whole.size(1) - first);
      std::fill_n(&whole(task / parts, first), count * plane, T(0));
      copy(machine, inside.narrow(0, task / parts, 1).narrow(1, first, count),
           source.narrow(0, task / parts, 1).narrow(1, first, count));
    });
  }

  // Returns the number of elements spanned.
  static int64_t choose_strides(Layout& layout, bool channels_last) {
    int64_t stride = channels_last ? layout[1].size : 1;
    for (int dim = 4; dim >= 2; --dim) {
      layout[dim].stride = stride;
      stride *= layout[dim].size;
    }
    // Large planes lie an odd number of cache lines apart, so that channels share no cache set.
    if (!channels_last && stride >= 64) stride = (ceil_div(stride, 16) | 1) * 16;
    layout[1].stride = channels_last ? 1 : stride;
    layout[0].stride = channels_last ? stride : stride * layout[1].size;
    return layout[0].stride * layout[0].size;
  }

  Input<T> view_;
  Buffer<T> memory_;
};

// `counts` positions along each axis of `view`, `steps` elements apart.
template <class T>
Layout grid(const View<T>& view, const Point& counts, const Point& steps = {{1, 1, 1}}) {
  Layout layout;
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    layout.push({counts[axis], view.stride(2 + axis) * steps[axis]});
  }
  return layout;
}

Layout joined(Layout outer, const Layout& inner) {
  for (int d = 0; d < inner.rank; ++d) outer.push(inner[d]);
  return outer;
}

template <class T>
Point plane_of(const Output<T>& view) {
  return {{view.size(2), view.size(3), view.size(4)}};
}

// The positions of the input gradient that lie a multiple of the stride apart share their taps.
struct Phase {
  Point first_position, positions;
  Point first_tap, taps, tap_step;
  Point first_source, source_step;  // in y, from the first position and per tap
};

template <class T>
class Lowering {
 public:
  Lowering(const Machine& machine, const ConvolutionArgs<T>& args)
      : machine_(machine),
        args_(args),
        shape_(args.shape),
        inputs_(args.w.size(1)),
        outputs_(args.w.size(0) / shape_.groups),
        depthwise_(inputs_ == 1 && outputs_ == 1 && shape_.groups >= 4) {}

  void forward() {
    const Padded<T> padded = padded_x();
    const Input<T>& x = padded.view();
    const Input<T> w = weights_with_adjacent(0);
    const Output<T>& y = args_.y;
    const Point taps = plane_of(args_.w);
    run({.a = {first_tap(x), groups_of(x, 1, inputs_), windows(x),
               joined(grid(x, taps, shape_.dilation), {{inputs_, x.stride(1)}})},
         .b = {w.data,
               groups_of(w, 0, outputs_),
               {{outputs_, w.stride(0)}},
               joined(grid(w, taps), {w.layout[1]})},
         .out = {y.data, groups_of(y, 1, outputs_), positions(y), {{outputs_, y.stride(1)}}}});
  }

  void input_gradient() {
    Point before{};
    Point after{};
    for (int axis = 0; axis < kSpatialRank; ++axis) {
      const int64_t reach = (args_.w.size(2 + axis) - 1) * shape_.dilation[axis];
      const int64_t last =
          (args_.x.size(2 + axis) - 1 + shape_.padding[axis]) / shape_.stride[axis];
      before[axis] = std::max<int64_t>(reach - shape_.padding[axis], 0) / shape_.stride[axis];
      after[axis] = std::max<int64_t>(last + 1 - args_.y.size(2 + axis), 0);
    }
    const Padded<T> padded(machine_, args_.y, before, after, depthwise_);
    const Input<T> w = weights_with_adjacent(1);
    Phase phase{};
    for_each_phase(phase, 0, [&] { input_gradient_phase(phase, padded.view(), w); });
  }

  void weight_gradient() {
    const Padded<T> padded = padded_x();
    const Input<T>& x = padded.view();
    const Output<T>& w = args_.w;
    const Output<T>& y = args_.y;
    // The rows may come in any order, so they follow x's memory.
    const auto rows = [&](const Layout& taps, int64_t channel_stride) {
      const Layout channels{{inputs_, channel_stride}};
      return x.stride(1) == 1 ? joined(taps, channels) : joined(channels, taps);
    };
    run({.a = {first_tap(x), groups_of(x, 1, inputs_),
               rows(grid(x, plane_of(w), shape_.dilation), x.stride(1)), windows(x)},
         .b = {y.data, groups_of(y, 1, outputs_), {{outputs_, y.stride(1)}}, positions(y)},
         .out = {w.data,
                 groups_of(w, 0, outputs_),
                 rows(grid(w, plane_of(w)), w.stride(1)),
                 {{outputs_, w.stride(0)}}}});
  }

 private:
  template <class Element>
  Layout groups_of(const View<Element>& view, int dim, int64_t channels) const {
    return {{shape_.groups, channels * view.stride(dim)}};
  }

  static Layout positions(const Output<T>& y) {
    return joined({y.layout[0]}, grid(y, plane_of(y)));
  }

  // Where each position of y has its first tap in x.
  Layout windows(const Input<T>& x) const {
    return joined({x.layout[0]}, grid(x, plane_of(args_.y), shape_.stride));
  }

  const T* first_tap(const Input<T>& x) const {
    return &x(0, 0, -shape_.padding[0], -shape_.padding[1], -shape_.padding[2]);
  }

  Padded<T> padded_x() const {
    Point after{};
    for (int axis = 0; axis < kSpatialRank; ++axis) {
      const int64_t last = (args_.y.size(2 + axis) - 1) * shape_.stride[axis] +
                           (args_.w.size(2 + axis) - 1) * shape_.dilation[axis];
      after[axis] = std::max<int64_t>(last + 1 - shape_.padding[axis] - args_.x.size(2 + axis), 0);
    }
    return {machine_, args_.x, shape_.padding, after, depthwise_};
  }

  // A copy of the weights with `dim` adjacent, so that packing them is a plain copy. The other
  // dimensions keep their order, which makes this one transpose.
  Input<T> weights_with_adjacent(int dim) {
    Output<T> w = args_.w;
    if (depthwise_) dim = 0;
    if (w.stride(dim) == 1) return w;
    int64_t stride = 1;
    const bool channels_last = w.stride(1) == 1;
    for (const int d :
         channels_last ? std::array{dim, 1 - dim, 4, 3, 2} : std::array{dim, 4, 3, 2, 1 - dim}) {
      w.layout[d].stride = stride;
      stride *= w.size(d);
    }
    weights_ = allocate<T>(stride);
    w.data = weights_.get();
    copy(machine_, w, args_.w);
    return w;
  }

  template <class Visit>
  void for_each_phase(Phase& phase, int axis, const Visit& visit) const {
    if (axis == kSpatialRank) return visit();
    const int64_t stride = shape_.stride[axis];
    const int64_t dilation = shape_.dilation[axis];
    const int64_t taps = args_.w.size(2 + axis);
    const int64_t size = args_.x.size(2 + axis);
    phase.tap_step[axis] = stride / std::gcd(stride, dilation);
    phase.source_step[axis] = -phase.tap_step[axis] * dilation / stride;
    for (int64_t first = 0; first < lesser(stride, size); ++first) {
      const int64_t reach = first + shape_.padding[axis];
      int64_t tap = 0;
      while (tap < taps && (reach - tap * dilation) % stride != 0) ++tap;
      phase.first_position[axis] = first;
      phase.positions[axis] = ceil_div(size - first, stride);
      phase.taps[axis] = ceil_div(taps - tap, phase.tap_step[axis]);
      phase.first_tap[axis] = tap < taps ? tap : 0;
      phase.first_source[axis] = tap < taps ? (reach - tap * dilation) / stride : 0;
      for_each_phase(phase, axis + 1, visit);
    }
  }

  void input_gradient_phase(const Phase& phase, const Input<T>& y, const Input<T>& w) const {
    const Output<T>& x = args_.x;
    const auto at = [](const auto& view, const Point& p) { return &view(0, 0, p[0], p[1], p[2]); };
    run({.a = {at(y, phase.first_source), groups_of(y, 1, outputs_),
               joined({y.layout[0]}, grid(y, phase.positions)),
               joined(grid(y, phase.taps, phase.source_step), {{outputs_, y.stride(1)}})},
         .b = {at(w, phase.first_tap),
               groups_of(w, 0, outputs_),
               {w.layout[1]},
               joined(grid(w, phase.taps, phase.tap_step), {{outputs_, w.stride(0)}})},
         .out = {at(x, phase.first_position),
                 groups_of(x, 1, inputs_),
                 joined({x.layout[0]}, grid(x, phase.positions, shape_.stride)),
                 {{inputs_, x.stride(1)}}}});
  }

  // Takes a GEMM whose batches are the groups and whose columns are channels.
  void run(Gemm<T> problem) const {
    if (args_.bias != nullptr) {
      const int64_t channels = problem.out.columns.count();
      problem.bias = {args_.bias,
                      {{shape_.groups, channels}},
                      {{problem.out.rows.count(), 0}},
                      {{channels, 1}}};
    }
    if (depthwise_) {
      // Each group has one column, so the groups fill the vectors instead.
      problem.depthwise = true;
      problem.b.free = problem.b.batch;
      problem.out.columns = problem.out.batch;
      problem.bias.columns = problem.bias.batch;
      problem.a.batch = problem.b.batch = problem.out.batch = problem.bias.batch = {};
    }
    gemm(machine_, problem);
  }

  const Machine& machine_;
  const ConvolutionArgs<T>& args_;
  const ConvolutionShape& shape_;
  int64_t inputs_;  // channels in one group
  int64_t outputs_;
  bool depthwise_;
  Buffer<T> weights_;
};

template <class T>
void lower(const Machine& machine, const ConvolutionArgs<T>& args) {
  Lowering<T> lowering(machine, args);
  switch (args.pass) {
    case ConvolutionPass::forward: return lowering.forward();
    case ConvolutionPass::input_gradient: return lowering.input_gradient();
    case ConvolutionPass::weight_gradient: return lowering.weight_gradient();
  }
}

constexpr int64_t kSliceElements = 1 << 16;

// Whole vectors where the channels fill them, and otherwise about half a slice.
template <class T>
int64_t groups_in_slice(const ConvolutionArgs<T>& args, int64_t elements_each) {
  const int64_t fitting = ceil_div(kSliceElements, 2 * elements_each);
  const int64_t inputs = args.w.size(1);
  if (args.x.stride(1) == 1) return round_up(fitting, ceil_div(int64_t{4} * kMaxLanes, inputs));
  const bool depthwise = inputs == 1 && args.w.size(0) == args.shape.groups;
  if (!depthwise) return fitting;
  return fitting > kMaxLanes ? 2 * kMaxLanes : kMaxLanes;
}

// With few channels in a group, the copies cost as much as the arithmetic. So a thread takes some
// groups of some samples from start to end, and its copies stay in its cache.
template <class T>
void lower_in_slices(const Machine& machine, const ConvolutionArgs<T>& args) {
  const int64_t groups = args.shape.groups;
  const int64_t samples = args.x.size(0);
  const int64_t inputs = args.w.size(1);
  const int64_t outputs = args.w.size(0) / groups;
  const int64_t size = std::max(inputs * plane_size(args.x), outputs * plane_size(args.y));
  // A weight's gradient is one sum over all samples.
  const int64_t together = args.pass == ConvolutionPass::weight_gradient ? samples : 1;
  const int64_t width = lesser(groups, groups_in_slice(args, size * together));
  const int64_t height = std::max(together, lesser(samples, kSliceElements / (size * width)));
  const int64_t across = ceil_div(groups, width);
  const int64_t slices = across * ceil_div(samples, height);
  const int threads = machine.pool.threads();
  if (slices < 4 * int64_t{threads} && slices % threads != 0) return lower(machine, args);
  parallel_tasks(machine.pool, slices, size * width * height, [&](int64_t slice) {
    const int64_t group = slice % across * width;
    const int64_t sample = slice / across * height;
    ConvolutionArgs<T> part = args;
    part.shape.groups = lesser(width, groups - group);
    const auto cut = [&](const Output<T>& view, int64_t channels) {
      return view.narrow(0, sample, lesser(height, samples - sample))
          .narrow(1, group * channels, part.shape.groups * channels);
    };
    part.x = cut(args.x, inputs);
    part.y = cut(args.y, outputs);
    part.w = args.w.narrow(0, group * outputs, part.shape.groups * outputs);
    if (args.bias != nullptr) {
      part.bias += group * (args.pass == ConvolutionPass::forward ? outputs : inputs);
    }
    lower(machine, part);
  });
}

// Whether a padded copy would be vast, and almost none of it read, as with an enormous stride.
template <class T>
bool is_mostly_padding(const ConvolutionArgs<T>& args) {
  double plane = 1;
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    plane *= static_cast<double>(args.x.size(2 + axis) + 2 * args.shape.padding[axis]);
  }
  const auto used =
      static_cast<double>(plane_size(args.x) + plane_size(args.y) * plane_size(args.w));
  return plane > 64 * used && plane * static_cast<double>(args.x.size(0) * args.x.size(1)) > 0x1p24;
}

}  // namespace

template <class T>
void run(const Machine& machine, const ConvolutionArgs<T>& args) {
  const bool empty = args.x.layout.count() == 0 || args.y.layout.count() == 0;
  if (machine.simd != nullptr && !empty && !is_mostly_padding(args)) {
    if (try_direct_convolution(machine, args) || try_depthwise(machine, args)) return;
    return args.shape.groups >= 4 ? lower_in_slices(machine, args) : lower(machine, args);
  }
  parallel_each(machine.pool, args.written().layout.count(), kChainLength,
                [&](int64_t element) { spec::write_convolution_element(args, element); });
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_KERNEL, ConvolutionArgs)

}  // namespace samebits::cpu
