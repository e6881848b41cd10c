// Loss functions: a pointwise function, then a lane sum.
#include <ATen/ops/log_sigmoid.h>

#include "spec/losses.h"
#include "torch/gpu/tensor_lists.h"
#include "torch/ops/losses.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/pointwise.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

// The usual call on a GPU, for which its backend has single kernels: float32 tensors of one shape,
// and one result.
class ReducedDistance {
 public:
  ReducedDistance(Function loss, const Tensor& x, const Tensor& target, LossReduction reduction,
                  double parameter)
      : x_(x) {
    const auto is_flat = [&](const Tensor& tensor) {
      return is_plain_here(tensor) && tensor.scalar_type() == at::kFloat && tensor.is_contiguous();
    };
    if (!x.is_cuda() || !is_flat(x) || !is_flat(target) || x.sizes() != target.sizes() ||
        reduction == at::Reduction::None) {
      return;
    }
    const auto divisor = static_cast<double>(reduction == at::Reduction::Mean ? x.numel() : 1);
    distance_ =
        Distance<float>{loss,      x.const_data_ptr<float>(),     target.const_data_ptr<float>(),
                        x.numel(), static_cast<float>(parameter), static_cast<float>(divisor)};
  }

  // Each is undefined for any other call.
  Tensor loss() const {
    if (!distance_.has_value()) return {};
    Tensor result = allocate(x_, {});
    return device().try_run(DistanceArgs<float>{*distance_, out(result).data}) ? result : Tensor();
  }

  Tensor gradient(const Tensor& d_loss) const {
    if (!distance_.has_value() || !is_plain_here(d_loss) || d_loss.dim() != 0 ||
        d_loss.scalar_type() != at::kFloat) {
      return {};
    }
    Tensor d_x = allocate(x_, x_.sizes());
    const DistanceGradientArgs<float> args{*distance_, in(d_loss).data,
                                           d_x.mutable_data_ptr<float>()};
    return device().try_run(args) ? d_x : Tensor();
  }

 private:
  const Tensor& x_;
  std::optional<Distance<float>> distance_;
};

// A loss without a parameter leaves out the last two.
void define_distance(OpRegistry& registry, const std::string& name, Function loss, Function slope,
                     const std::string& parameter_name = "parameter?",
                     bool (*is_valid)(double) = nullptr) {
  const std::string names = "self, target, reduction, " + parameter_name + ")";
  registry.define(name + "(" + names,
                  [=](const Tensor& x, const Tensor& target, LossReduction reduction,
                      std::optional<double> parameter) {
                    c10::SmallVector<Argument, 3> arguments{x, target};
                    if (parameter.has_value()) {
                      decline_unless(is_valid(*parameter), "a threshold in range");
                      arguments.push_back(*parameter);
                    }
                    const ReducedDistance usual(loss, x, target, reduction, parameter.value_or(0));
                    if (Tensor result = usual.loss(); result.defined()) return result;
                    return reduced(compute(loss, arguments), reduction);
                  });
  registry.define(
      name + "_backward(grad_output, " + names,
      [=](const Tensor& gradient, const Tensor& x, const Tensor& target, LossReduction reduction,
          std::optional<double> parameter) {
        const ReducedDistance usual(loss, x, target, reduction, parameter.value_or(0));
        if (Tensor d_x = usual.gradient(gradient); d_x.defined()) return d_x;
        c10::SmallVector<Argument, 4> arguments{share(gradient, x, reduction), x, target};
        if (parameter.has_value()) arguments.push_back(*parameter);
        return compute(slope, arguments);
      });
}

Argument weight_or_one(const Tensor& weight, const Tensor& x) {
  if (!weight.defined()) return 1.0;
  decline_unless(is_expandable(weight, x.sizes()), "a weight that broadcasts to the input");
  return weight;
}

Results binary_cross_entropy(const RealTensor& x, const RealTensor& target,
                             const OptionalRealTensor& weight, LossReduction reduction) {
  decline_unless(x.sizes() == target.sizes(), "a target of the input's shape");
  if (!weight.defined()) {
    const ReducedDistance usual(Function::binary_cross_entropy, x, target, reduction, 1);
    if (Tensor result = usual.loss(); result.defined()) return {result};
  }
  check_all(x.clamp(0, 1).eq(x), "all elements of input should be between 0 and 1");
  check_all(target.clamp(0, 1).eq(target), "all elements of target should be between 0 and 1");
  const Tensor losses =
      compute(Function::binary_cross_entropy, {x, target, weight_or_one(weight, x)});
  return {reduced(losses, reduction)};
}

Results binary_cross_entropy_backward(const RealTensor& gradient, const RealTensor& x,
                                      const RealTensor& target, const OptionalRealTensor& weight,
                                      LossReduction reduction) {
  decline_unless(x.sizes() == target.sizes() && is_expandable(gradient, x.sizes()),
                 "a target and a gradient that fit the input");
  if (!weight.defined()) {
    const ReducedDistance usual(Function::binary_cross_entropy, x, target, reduction, 1);
    if (Tensor d_x = usual.gradient(gradient); d_x.defined()) return {d_x};
  }
  return {compute(Function::binary_cross_entropy_gradient,
                  {share(gradient, x, reduction), x, target, weight_or_one(weight, x)})};
}

// PyTorch's own gradient formula for this op changed between its versions.
Results binary_cross_entropy_with_logits(const RealTensor& x, const RealTensor& target,
                                         const OptionalRealTensor& weight,
                                         const OptionalRealTensor& positive_weight,
                                         LossReduction reduction) {
  decline_unless(x.sizes() == target.sizes(), "a target of the input's shape");
  for (const Tensor& factor : {weight, positive_weight}) {
    decline_unless(!factor.defined() || is_expandable(factor, x.sizes()),
                   "weights that broadcast to the input");
  }
  const Tensor positive = positive_weight.defined() ? target.mul(positive_weight) : Tensor(target);
  const Tensor losses =
      target.sub(1).mul(at::log_sigmoid(x.neg())).sub(positive.mul(at::log_sigmoid(x)));
  return {reduced(weight.defined() ? losses.mul(weight) : losses, reduction)};
}

const OpModule kLossOps([](OpRegistry& registry) {
  define_distance(registry, "mse_loss", Function::squared_error, Function::squared_error_gradient);
  define_distance(registry, "smooth_l1_loss", Function::smooth_l1, Function::smooth_l1_gradient,
                  "beta", [](double beta) { return beta >= 0; });
  define_distance(registry, "huber_loss", Function::huber, Function::huber_gradient, "delta",
                  [](double delta) { return delta > 0; });
  registry.define_floating("binary_cross_entropy(self, target, weight, reduction)",
                           binary_cross_entropy);
  registry.define_floating(
      "binary_cross_entropy_backward(grad_output, self, target, weight, reduction)",
      binary_cross_entropy_backward);
  registry.define("binary_cross_entropy_with_logits(self, target, weight, pos_weight, reduction)",
                  {.kernel = binary_cross_entropy_with_logits,
                   .dtypes = DtypeSupport::floating,
                   .rewrites = true,
                   .result_types = "target"});
});

}  // namespace
}  // namespace samebits::bridge
