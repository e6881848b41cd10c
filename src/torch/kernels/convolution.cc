// Convolution and its gradients. A transposed convolution exchanges the roles of x and y.
#include "spec/convolution.h"

#include "ops/reductions.h"
#include "torch/table.h"
#include "torch/tensors.h"

namespace samebits::bridge {
namespace {

using enum ConvolutionPass;

class Convolution {
 public:
  // The call's arguments from `first` on are stride, padding, dilation, transposed,
  // output_padding and groups.
  Convolution(const Call& call, int first, const Tensor& input, const Tensor& weight)
      : axes_(static_cast<int>(weight.dim()) - 2), transposed_(call.flag(first + 3)) {
    need(axes_ >= 1 && axes_ <= kSpatialRank && input.dim() == weight.dim());
    const Sizes stride = for_each_axis(call.integers(first), axes_);
    const Sizes padding = for_each_axis(call.integers(first + 1), axes_);
    const Sizes dilation = for_each_axis(call.integers(first + 2), axes_);
    const Sizes extra = for_each_axis(call.integers(first + 4), axes_);
    const int64_t groups = call.integer(first + 5);
    need(groups > 0 && weight.numel() > 0 && weight.size(0) % groups == 0);
    need(groups <= weight.size(0));
    const int64_t x_channels = weight.size(1) * groups;
    need(input.size(1) == (transposed_ ? weight.size(0) : x_channels));
    output_sizes_ = {input.size(0), transposed_ ? x_channels : weight.size(0)};
    shape_ = {groups, {{1, 1, 1}}, {}, {{1, 1, 1}}};
    for (int i = 0; i < axes_; ++i) {
      need(stride[i] > 0 && dilation[i] > 0 && padding[i] >= 0 && extra[i] >= 0);
      const int64_t size = input.size(2 + i);
      const int64_t reach = dilation[i] * (weight.size(2 + i) - 1) + 1 - 2 * padding[i];
      need(size > 0 && (transposed_ ? extra[i] < std::max(stride[i], dilation[i]) : size >= reach));
      output_sizes_.push_back(transposed_ ? (size - 1) * stride[i] + reach + extra[i]
                                          : (size - reach) / stride[i] + 1);
      need(output_sizes_.back() > 0);
      const int axis = kSpatialRank - axes_ + i;
      shape_.stride[axis] = stride[i];
      shape_.padding[axis] = padding[i];
      shape_.dilation[axis] = dilation[i];
    }
    format_ = input.suggest_memory_format();
    if (format_ == at::MemoryFormat::Contiguous) format_ = weight.suggest_memory_format();
  }

  const Sizes& output_sizes() const { return output_sizes_; }

  Tensor output(const Tensor& input, const Tensor& weight, const Tensor& bias) const {
    Tensor result = allocate(input, output_sizes_, format_);
    run(transposed_ ? input_gradient : forward, in(input), in(weight), out(result), in(bias).data);
    return result;
  }

  Tensor d_input(const Tensor& d_output, const Tensor& input, const Tensor& weight) const {
    Tensor result = allocate(input, input.sizes(), format_);
    run(transposed_ ? forward : input_gradient, out(result), in(weight), in(d_output));
    return result;
  }

  Tensor d_weight(const Tensor& d_output, const Tensor& input, const Tensor& weight) const {
    Tensor result = allocate(weight, weight.sizes(), weight.suggest_memory_format());
    run(weight_gradient, in(input), out(result), in(d_output));
    return result;
  }

 private:
  void run(ConvolutionPass pass, const Input& input, const Input& weight, const Input& output,
           const float* bias = nullptr) const {
    const auto volume = [&](const Input& view) {
      return as_volume(Output{const_cast<float*>(view.data), view.layout}, axes_);
    };
    device().run(ConvolutionArgs{pass, shape_, volume(transposed_ ? output : input), volume(weight),
                                 volume(transposed_ ? input : output), bias});
  }

  int axes_;
  bool transposed_;
  ConvolutionShape shape_{};
  Sizes output_sizes_;
  at::MemoryFormat format_;
};

Results convolve(const Call& call) {
  const Convolution convolution(call, 3, call.floats(0), call.floats(1));
  const Tensor bias = contiguous_if_defined(call.optional_floats(2));
  need(!bias.defined() || (bias.dim() == 1 && bias.size(0) == convolution.output_sizes()[1]));
  return {convolution.output(call.floats(0), call.floats(1), bias)};
}

Results convolve_backward(const Call& call) {
  const Tensor& d_output = call.floats(0);
  const Tensor& input = call.floats(1);
  const Tensor& weight = call.floats(2);
  const Convolution convolution(call, 4, input, weight);
  need(d_output.sizes() == at::IntArrayRef(convolution.output_sizes()));
  Results gradients(3);
  if (call.flag(10, 0)) gradients[0] = convolution.d_input(d_output, input, weight);
  if (call.flag(10, 1)) gradients[1] = convolution.d_weight(d_output, input, weight);
  if (call.flag(10, 2)) {
    gradients[2] = allocate(weight, {d_output.size(1)});
    ops::sum(device(), Term::value, in(d_output), ~0b10U, out(gradients[2]).data);
  }
  return gradients;
}

}  // namespace

void add_convolution(Table& table) {
  table.define("convolution _convolution", convolve);
  table.define("convolution_backward", convolve_backward);
}

}  // namespace samebits::bridge
