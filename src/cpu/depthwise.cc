// Depthwise convolution and its input gradient with a channel in each lane, for the usual kernels
// at stride 1. Nothing is padded: a tap outside the plane points at zeros. Channels-first tensors,
// whose planes were too small for direct_convolution.cc, are transposed a few channels at a time.
#include <vector>

#include "cpu/buffer.h"
#include "cpu/copy.h"
#include "cpu/direct_convolution.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kMostTapRows = 7;
constexpr int64_t kLargestTransposedPlane = 1024;

template <class T>
Output<T> channels_last(T* data, const Layout& like) {
  const Layout packed = Layout{like[0], like[2], like[3], like[4], like[1]}.packed();
  return {data, {packed[0], packed[4], packed[1], packed[2], packed[3]}};
}

template <class T>
class Depthwise {
 public:
  Depthwise(const Machine& machine, const ConvolutionArgs<T>& args, DepthwiseLoop<T> loop)
      : machine_(machine),
        args_(args),
        loop_(loop),
        direction_(args.pass == ConvolutionPass::forward ? 1 : -1),
        channels_(args.shape.groups),
        weights_(allocate<T>(args.w.layout.count())),
        zeros_(channels_) {
    const Input<T> w = args.w.transpose(0, 1);
    copy(machine, channels_last(weights_.get(), w.layout), w);
  }

  void run_in_place(const Input<T>& in, const Output<T>& out) const {
    const int64_t height = out.size(3);
    const int64_t work = out.size(4) * channels_ * (1 + plane_size(args_.w) / 8);
    parallel_each(machine_.pool, out.size(0) * height, work, [&](int64_t task) {
      convolve_row(in.narrow(0, task / height, 1), out.narrow(0, task / height, 1), 0,
                   task % height);
    });
  }

  void run_transposed(const Input<T>& in, const Output<T>& out) const {
    const int64_t width = lesser(channels_, int64_t{4} * kMaxLanes);
    const int64_t slices = channels_ / width;
    const int64_t work = plane_size(out) * width * (1 + plane_size(args_.w) / 8);
    parallel_tasks(machine_.pool, out.size(0) * slices, work, [&](int64_t task) {
      const int64_t first = task % slices * width;
      const int64_t count = task % slices + 1 < slices ? width : channels_ - first;
      const auto own = [&](const auto& all) {
        return all.narrow(0, task / slices, 1).narrow(1, first, count);
      };
      const Buffer<T> memory = allocate<T>(count * (plane_size(in) + plane_size(out)));
      const Output<T> x = channels_last(&memory[0], own(in).layout);
      const Output<T> y = channels_last(&memory[count * plane_size(in)], own(out).layout);
      copy(machine_, x, own(in));
      for (int64_t row = 0; row < out.size(3); ++row) convolve_row(x, y, first, row);
      copy(machine_, own(out), y);
    });
  }

 private:
  // The input gradient's taps run backwards, so it takes a row from right to left.
  void convolve_row(const Input<T>& in, const Output<T>& out, int64_t first_channel,
                    int64_t row) const {
    const Point& padding = args_.shape.padding;
    const int64_t tap_rows = args_.w.size(3);
    const int64_t run_inputs = kDepthwiseRun + args_.w.size(4) - 1;
    const T* inputs[kMostTapRows * (kDepthwiseRun + kMostTapRows - 1)];
    for (int64_t done = 0; done < out.size(4); done += kDepthwiseRun) {
      const int64_t column = direction_ > 0 ? done : out.size(4) - 1 - done;
      const T** next = inputs;
      for (int64_t tap = 0; tap < tap_rows; ++tap) {
        const int64_t h = row + direction_ * (tap * args_.shape.dilation[1] - padding[1]);
        const int64_t width = h >= 0 && h < in.size(3) ? in.size(4) : 0;
        const T* line = width > 0 ? &in(0, 0, 0, h) : nullptr;
        for (int64_t i = 0, w = column - direction_ * padding[2]; i < run_inputs;
             ++i, w += direction_) {
          *next++ = w >= 0 && w < width ? line + w * in.stride(4) : zeros_.data();
        }
      }
      loop_({inputs, tap_rows, &weights_[first_channel], channels_,
             args_.bias == nullptr ? nullptr : args_.bias + first_channel, out.size(1),
             out.size(4) - done, &out(0, 0, 0, row, column), direction_ * out.stride(4)});
    }
  }

  const Machine& machine_;
  const ConvolutionArgs<T>& args_;
  DepthwiseLoop<T> loop_;
  int64_t direction_;
  int64_t channels_;
  Buffer<T> weights_;  // [tap, channel]
  std::vector<T> zeros_;
};

}  // namespace

template <class T>
bool try_depthwise(const Machine& machine, const ConvolutionArgs<T>& args) {
  const auto& [groups, stride, padding, dilation] = args.shape;
  const DepthwiseLoop<T> loop = machine.simd->loops<T>().depthwise_loop(args.w.size(4));
  if (loop == nullptr || args.pass == ConvolutionPass::weight_gradient || groups < kMaxLanes ||
      args.x.size(1) != groups || args.y.size(1) != groups || args.x.size(2) != 1 ||
      padding[0] != 0 || args.w.size(3) > kMostTapRows || stride[1] != 1 || stride[2] != 1 ||
      dilation[2] != 1) {
    return false;
  }
  const Input<T> in = args.pass == ConvolutionPass::forward ? args.x : args.y;
  const Output<T>& out = args.written();
  if (in.stride(1) == 1 && out.stride(1) == 1) {
    Depthwise<T>(machine, args, loop).run_in_place(in, out);
    return true;
  }
  if (std::max(plane_size(in), plane_size(out)) > kLargestTransposedPlane) return false;
  Depthwise<T>(machine, args, loop).run_transposed(in, out);
  return true;
}

SAMEBITS_INSTANTIATE(try_depthwise)

}  // namespace samebits::cpu
