// Loss functions: a pointwise function, then a lane sum.
#include <ATen/ops/log_sigmoid.h>

#include "spec/losses.h"
#include "torch/gpu/tensor_lists.h"
#include "torch/support/floating.h"
#include "torch/ops/losses.h"
#include "torch/support/pointwise.h"
#include "torch/support/op_registry.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

// The usual call on a GPU, for which its backend has single kernels: float32 tensors of one shape,
// and one result.
class ReducedDistance {
 public:
  ReducedDistance(Function loss, const Tensor& x, const Tensor& target, int64_t reduction,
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
    distance_ = Distance{loss,      x.const_data_ptr<float>(),     target.const_data_ptr<float>(),
                         x.numel(), static_cast<float>(parameter), static_cast<float>(divisor)};
  }

  // Each is undefined for any other call.
  Tensor loss() const {
    if (!distance_.has_value()) return {};
    Tensor result = allocate(x_, {});
    return device().try_run(DistanceArgs{*distance_, out(result).data}) ? result : Tensor();
  }

  Tensor gradient(const Tensor& d_loss) const {
    if (!distance_.has_value() || !is_plain_here(d_loss) || d_loss.dim() != 0 ||
        d_loss.scalar_type() != at::kFloat) {
      return {};
    }
    Tensor d_x = allocate(x_, x_.sizes());
    const DistanceGradientArgs args{*distance_, in(d_loss).data, d_x.mutable_data_ptr<float>()};
    return device().try_run(args) ? d_x : Tensor();
  }

 private:
  const Tensor& x_;
  std::optional<Distance> distance_;
};

// The forward schema is (x, target, reduction, parameter?), and the backward one starts with the
// gradient.
void add_distance(Table& table, const std::string& name, Function loss, Function gradient,
                  bool (*valid)(double parameter) = nullptr) {
  table.define(
      name,
      [=](const Call& call) -> Results {
        c10::SmallVector<Argument, 3> arguments{call.tensor(0), call.tensor(1)};
        if (valid != nullptr) {
          need(valid(call.real(3)));
          arguments.push_back(call.real(3));
        }
        const ReducedDistance usual(loss, call.tensor(0), call.tensor(1), reduction_of(call, 2),
                                    valid != nullptr ? call.real(3) : 0);
        if (Tensor result = usual.loss(); result.defined()) return {result};
        return {reduced(compute(loss, arguments), reduction_of(call, 2))};
      },
      Takes::any);
  table.define(
      name + "_backward",
      [=](const Call& call) -> Results {
        const ReducedDistance usual(loss, call.tensor(1), call.tensor(2), reduction_of(call, 3),
                                    valid != nullptr ? call.real(4) : 0);
        if (Tensor d_x = usual.gradient(call.tensor(0)); d_x.defined()) return {d_x};
        c10::SmallVector<Argument, 4> arguments{
            share(call.tensor(0), call.tensor(1), reduction_of(call, 3)), call.tensor(1),
            call.tensor(2)};
        if (valid != nullptr) arguments.push_back(call.real(4));
        return {compute(gradient, arguments)};
      },
      Takes::any);
}

Argument weight_or_one(const Call& call, int i, const Tensor& x) {
  if (call.is_none(i)) return 1.0;
  need(is_expandable(call.floating(i), x.sizes()));
  return call.floating(i);
}

Results binary_cross_entropy(const Call& call) {
  const Tensor& x = call.floating(0);
  const Tensor& target = call.floating(1);
  need(x.sizes() == target.sizes());
  if (call.is_none(2)) {
    const ReducedDistance usual(Function::binary_cross_entropy, x, target, reduction_of(call, 3),
                                1);
    if (Tensor result = usual.loss(); result.defined()) return {result};
  }
  need_all(x.clamp(0, 1).eq(x), "all elements of input should be between 0 and 1");
  need_all(target.clamp(0, 1).eq(target), "all elements of target should be between 0 and 1");
  const Tensor losses =
      compute(Function::binary_cross_entropy, {x, target, weight_or_one(call, 2, x)});
  return {reduced(losses, reduction_of(call, 3))};
}

Results binary_cross_entropy_backward(const Call& call) {
  const Tensor& x = call.floating(1);
  need(x.sizes() == call.floating(2).sizes() && is_expandable(call.floating(0), x.sizes()));
  if (call.is_none(3)) {
    const ReducedDistance usual(Function::binary_cross_entropy, x, call.floating(2),
                                reduction_of(call, 4), 1);
    if (Tensor d_x = usual.gradient(call.floating(0)); d_x.defined()) return {d_x};
  }
  return {compute(Function::binary_cross_entropy_gradient,
                  {share(call.floating(0), x, reduction_of(call, 4)), x, call.floating(2),
                   weight_or_one(call, 3, x)})};
}

// PyTorch's own gradient formula for this op changed between its versions.
Results binary_cross_entropy_with_logits(const Call& call) {
  const Tensor& x = call.floating(0);
  const Tensor& target = call.floating(1);
  const Tensor weight = call.optional_floating(2);
  const Tensor positive_weight = call.optional_floating(3);
  need(x.sizes() == target.sizes());
  for (const Tensor& factor : {weight, positive_weight}) {
    need(!factor.defined() || is_expandable(factor, x.sizes()));
  }
  const Tensor positive = positive_weight.defined() ? target.mul(positive_weight) : target;
  const Tensor losses =
      target.sub(1).mul(at::log_sigmoid(x.neg())).sub(positive.mul(at::log_sigmoid(x)));
  return {reduced(weight.defined() ? losses.mul(weight) : losses, reduction_of(call, 4))};
}

}  // namespace

void add_losses(Table& table) {
  add_distance(table, "mse_loss", Function::squared_error, Function::squared_error_gradient);
  add_distance(table, "smooth_l1_loss", Function::smooth_l1, Function::smooth_l1_gradient,
               [](double beta) { return beta >= 0; });
  add_distance(table, "huber_loss", Function::huber, Function::huber_gradient,
               [](double delta) { return delta > 0; });
  table.define_floating("binary_cross_entropy", binary_cross_entropy);
  table.define_floating("binary_cross_entropy_backward", binary_cross_entropy_backward);
  table.define("binary_cross_entropy_with_logits", {.kernel = binary_cross_entropy_with_logits,
                                                    .takes = Takes::floating,
                                                    .rewrites = true,
                                                    .result_types = {1}});
}

}  // namespace samebits::bridge
