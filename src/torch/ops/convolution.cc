// Convolution and its gradients. A transposed convolution exchanges the roles of x and y.
#include "spec/convolution.h"

#include "composite/reductions.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

using Pass = ConvolutionPass;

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
    run(transposed_ ? Pass::input_gradient : Pass::forward, input, weight, result, bias);
    return result;
  }

  Tensor d_input(const Tensor& d_output, const Tensor& input, const Tensor& weight) const {
    Tensor result = allocate(input, input.sizes(), format_);
    run(transposed_ ? Pass::forward : Pass::input_gradient, result, weight, d_output);
    return result;
  }

  Tensor d_weight(const Tensor& d_output, const Tensor& input, const Tensor& weight) const {
    Tensor result = allocate(weight, weight.sizes(), weight.suggest_memory_format());
    run(Pass::weight_gradient, input, result, d_output);
    return result;
  }

 private:
  void run(ConvolutionPass pass, const Tensor& input, const Tensor& weight, const Tensor& output,
           const Tensor& bias = {}) const {
    const auto args = [&]<class Args, class T>(Args, T) {
      const auto volume = [&](const Tensor& tensor) {
        return as_volume(View<T>{const_cast<T*>(in<T>(tensor).data), layout_of(tensor)}, axes_);
      };
      return Args{pass,
                  shape_,
                  volume(transposed_ ? output : input),
                  volume(weight),
                  volume(transposed_ ? input : output),
                  in<T>(bias).data};
    };
    if (input.scalar_type() == at::kFloat) return device().run(args(ConvolutionArgs{}, 0.0F));
    const Float64Convolution body = args(Float64Convolution{}, 0.0);
    for_each(device(), body.written().layout.count(), weight.numel(), body);
  }

  int axes_;
  bool transposed_;
  ConvolutionShape shape_{};
  Sizes output_sizes_;
  at::MemoryFormat format_;
};

Results convolve(const Call& call) {
  const Convolution convolution(call, 3, call.floating(0), call.floating(1));
  const Tensor bias = contiguous_if_defined(call.optional_floating(2));
  need(!bias.defined() || (bias.dim() == 1 && bias.size(0) == convolution.output_sizes()[1]));
  return {convolution.output(call.floating(0), call.floating(1), bias)};
}

Results convolve_backward(const Call& call) {
  const Tensor& d_output = call.floating(0);
  const Tensor& input = call.floating(1);
  const Tensor& weight = call.floating(2);
  const Convolution convolution(call, 4, input, weight);
  need(d_output.sizes() == at::IntArrayRef(convolution.output_sizes()));
  Results gradients(3);
  if (call.flag(10, 0)) gradients[0] = convolution.d_input(d_output, input, weight);
  if (call.flag(10, 1)) gradients[1] = convolution.d_weight(d_output, input, weight);
  if (call.flag(10, 2)) {
    gradients[2] = allocate(weight, {d_output.size(1)});
    with_real_type(weight, [&]<class T>(T) {
      ops::sum(device(), Term::value, in<T>(d_output), ~0b10U, out<T>(gradients[2]).data);
    });
  }
  return gradients;
}

}  // namespace

void add_convolution(Table& table) {
  table.define_floating("convolution _convolution", convolve);
  table.define_floating("convolution_backward", convolve_backward);
}

}  // namespace samebits::bridge
