// Convolution and its gradients. A transposed convolution exchanges the roles of x and y.
#include "spec/convolution.h"

#include "composite/reductions.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

using Pass = ConvolutionPass;

struct ConvolutionOptions {
  using Fields = FieldTypes<Sizes, Sizes, Sizes, bool, Sizes, int64_t>;
  Sizes stride;
  Sizes padding;
  Sizes dilation;
  bool transposed;
  Sizes output_padding;
  int64_t groups;
};

class Convolution {
 public:
  Convolution(const Tensor& input, const Tensor& weight, const ConvolutionOptions& options)
      : axes_(static_cast<int>(weight.dim()) - 2), transposed_(options.transposed) {
    decline_unless(axes_ >= 1 && axes_ <= kSpatialRank && input.dim() == weight.dim(),
                   "one to three spatial dimensions");
    const Sizes stride = for_each_axis(options.stride, axes_);
    const Sizes padding = for_each_axis(options.padding, axes_);
    const Sizes dilation = for_each_axis(options.dilation, axes_);
    const Sizes extra = for_each_axis(options.output_padding, axes_);
    const int64_t groups = options.groups;
    decline_unless(weight.numel() > 0, "a weight that is not empty");
    decline_unless(groups > 0 && weight.size(0) % groups == 0, "groups that divide the channels");
    const int64_t x_channels = weight.size(1) * groups;
    decline_unless(input.size(1) == (transposed_ ? weight.size(0) : x_channels),
                   "the weight's input channels");
    output_sizes_ = {input.size(0), transposed_ ? x_channels : weight.size(0)};
    shape_ = {groups, {{1, 1, 1}}, {}, {{1, 1, 1}}};
    for (int i = 0; i < axes_; ++i) {
      decline_unless(stride[i] > 0 && dilation[i] > 0 && padding[i] >= 0 && extra[i] >= 0,
                     "positive strides and dilations, and no negative padding");
      const int64_t size = input.size(2 + i);
      const int64_t reach = dilation[i] * (weight.size(2 + i) - 1) + 1 - 2 * padding[i];
      decline_unless(
          size > 0 && (transposed_ ? extra[i] < std::max(stride[i], dilation[i]) : size >= reach),
          "an input that fits the kernel");
      output_sizes_.push_back(transposed_ ? (size - 1) * stride[i] + reach + extra[i]
                                          : (size - reach) / stride[i] + 1);
      decline_unless(output_sizes_.back() > 0, "an output that is not empty");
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
    with_real_type(input, [&]<class T>(T) {
      const auto volume = [&](const Tensor& tensor) {
        return as_volume(View<T>{const_cast<T*>(in<T>(tensor).data), layout_of(tensor)}, axes_);
      };
      device().run(ConvolutionArgs<T>{pass, shape_, volume(transposed_ ? output : input),
                                      volume(weight), volume(transposed_ ? input : output),
                                      in<T>(bias).data});
    });
  }

  int axes_;
  bool transposed_;
  ConvolutionShape shape_{};
  Sizes output_sizes_;
  at::MemoryFormat format_;
};

Tensor convolve(const RealTensor& input, const RealTensor& weight, const OptionalRealTensor& bias,
                const ConvolutionOptions& options) {
  const Convolution convolution(input, weight, options);
  decline_unless(
      !bias.defined() || (bias.dim() == 1 && bias.size(0) == convolution.output_sizes()[1]),
      "one bias for each output channel");
  return convolution.output(input, weight, contiguous_if_defined(bias));
}

Results convolve_backward(const RealTensor& d_output, const RealTensor& input,
                          const RealTensor& weight, const ConvolutionOptions& options,
                          std::array<bool, 3> output_mask) {
  const Convolution convolution(input, weight, options);
  check_gradient_shape(d_output, convolution.output_sizes());
  const auto [for_input, for_weight, for_bias] = output_mask;
  Results gradients(3);
  if (for_input) gradients[0] = convolution.d_input(d_output, input, weight);
  if (for_weight) gradients[1] = convolution.d_weight(d_output, input, weight);
  if (for_bias) {
    gradients[2] = allocate(weight, {d_output.size(1)});
    with_real_type(weight, [&]<class T>(T) {
      composite::sum(device(), Term::value, in<T>(d_output), ~0b10U, out<T>(gradients[2]).data);
    });
  }
  return gradients;
}

const OpModule kConvolutionOps([](OpRegistry& registry) {
  const std::string options = "stride, padding, dilation, transposed, output_padding, groups";
  registry.define_floating("convolution _convolution(input, weight, bias, " + options +
                               "; benchmark, deterministic, cudnn_enabled, allow_tf32)",
                           convolve);
  registry.define_floating(
      "convolution_backward(grad_output, input, weight, " + options + ", output_mask; bias_sizes)",
      convolve_backward);
});

}  // namespace
}  // namespace samebits::bridge
