// Loss functions: a pointwise function or a gather, then a lane sum.
#include <ATen/ops/log_sigmoid.h>

#include "ops/reductions.h"
#include "torch/floating.h"
#include "torch/kernels/losses.h"
#include "torch/pointwise.h"
#include "torch/table.h"
#include "torch/tensors.h"

namespace samebits::bridge {
namespace {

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
        return {reduced(compute(loss, arguments), reduction_of(call, 2))};
      },
      Takes::any);
  table.define(
      name + "_backward",
      [=](const Call& call) -> Results {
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
  need_all(x.clamp(0, 1).eq(x), "all elements of input should be between 0 and 1");
  need_all(target.clamp(0, 1).eq(target), "all elements of target should be between 0 and 1");
  const Tensor losses =
      compute(Function::binary_cross_entropy, {x, target, weight_or_one(call, 2, x)});
  return {reduced(losses, reduction_of(call, 3))};
}

Results binary_cross_entropy_backward(const Call& call) {
  const Tensor& x = call.floating(1);
  need(x.sizes() == call.floating(2).sizes() && is_expandable(call.floating(0), x.sizes()));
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

// The classes that a negative log likelihood picks. Tensors have x's rank, with one class.
struct Targets {
  // The call's arguments from `first` on are x, target, weight, reduction and ignore_index.
  Targets(const Call& call, int first, bool spatial)
      : x(call.floating(first)),
        dim(x.dim() == 1 ? 0 : 1),
        reduction(reduction_of(call, first + 3)) {
    const Tensor& target = call.tensor(first + 1);
    const Tensor class_weights = call.optional_floating(first + 2);
    need(spatial ? x.dim() == 4 : x.dim() == 1 || x.dim() == 2);
    need(target.scalar_type() == at::kLong || (target.scalar_type() == at::kByte && !spatial));
    loss_sizes.assign(x.sizes().begin(), x.sizes().end());
    loss_sizes.erase(loss_sizes.begin() + dim);
    need(target.sizes() == at::IntArrayRef(loss_sizes) ||
         (x.dim() == 1 && target.dim() == 1 && target.numel() == 1));
    const Tensor column = target.to(at::kLong).reshape(loss_sizes).unsqueeze(dim);
    ignored = column.eq(call.integer(first + 4));
    classes = column.masked_fill(ignored, 0);
    need_within(classes, 0, x.size(dim));
    need(!class_weights.defined() || class_weights.sizes() == at::IntArrayRef{x.size(dim)});
    weights = class_weights.defined() ? class_weights.take(classes).masked_fill_(ignored, 0)
                                      : ignored.logical_not().to(x.scalar_type());
  }

  // -weight * values, and zero where the target is ignored, whatever the value.
  Tensor weigh(const Tensor& values) const {
    return compute(Function::multiply_twice, {weights, values, -1.0}).masked_fill_(ignored, 0);
  }

  const Tensor& x;
  int dim;
  int64_t reduction;
  Sizes loss_sizes;
  Tensor ignored;
  Tensor classes;
  Tensor weights;
};

// The usual call on the CPU: a float32 row for each target, no class weights, and one result. For a
// small batch, the dozen ops of `Targets` would cost far more than their arithmetic.
class RowTargets {
 public:
  static bool suits(const Call& call, int first) {
    const Tensor& x = call.floating(first);
    const Tensor& target = call.tensor(first + 1);
    return x.is_cpu() && x.scalar_type() == at::kFloat && x.dim() == 2 && x.numel() > 0 &&
           target.scalar_type() == at::kLong && target.sizes() == at::IntArrayRef{x.size(0)} &&
           call.is_none(first + 2) && reduction_of(call, first + 3) != at::Reduction::None;
  }

  RowTargets(const Call& call, int first)
      : x_(call.floating(first)),
        targets_(in<int64_t>(call.tensor(first + 1))),
        mean_(call.integer(first + 3) == at::Reduction::Mean),
        ignored_(call.integer(first + 4)) {}

  Results loss() const {
    const int64_t rows = x_.size(0);
    const Input x = in(x_);
    std::vector<float> terms(2 * rows);  // the losses, then the weights
    for_each_counted([&](int64_t row, int64_t target) {
      terms[row] = -x(row, target);
      terms[rows + row] = 1;
    });
    float sums[2];
    ops::sum<float>(device(), Term::value, {terms.data(), Layout::contiguous({2, rows})}, 0b10,
                    sums);
    Results results{allocate(x_, {}), allocate(x_, {})};
    *out(results[0]).data = mean_ ? sums[0] / sums[1] : sums[0];
    *out(results[1]).data = sums[1];
    return results;
  }

  Results gradient(const Tensor& d_loss, const Tensor& weight) const {
    need(d_loss.dim() <= 1 && d_loss.numel() == 1 && weight.numel() == 1);
    const float share = mean_ ? *in(d_loss).data / *in(weight).data : *in(d_loss).data;
    const Tensor result = allocate(x_, x_.sizes());
    const Output d_x = out(result);
    ops::map(device(), Function::identity, d_x, {0.0});
    for_each_counted([&](int64_t row, int64_t target) { d_x(row, target) = -share; });
    return {result};
  }

 private:
  template <class Visit>
  void for_each_counted(const Visit& visit) const {
    for (int64_t row = 0, classes = x_.size(1); row < targets_.size(0); ++row) {
      const int64_t target = targets_(row);
      if (target == ignored_) continue;
      need(target >= 0 && target < classes);
      visit(row, target);
    }
  }

  const Tensor& x_;
  View<const int64_t> targets_;
  bool mean_;
  int64_t ignored_;
};

void add_likelihood(Table& table, const std::string& name, bool spatial) {
  table.define_floating(name + "_forward", [=](const Call& call) -> Results {
    if (!spatial && RowTargets::suits(call, 0)) return RowTargets(call, 0).loss();
    const Targets targets(call, 0, spatial);
    const Tensor losses = targets.weigh(targets.x.gather(targets.dim, targets.classes));
    if (targets.reduction == at::Reduction::None && targets.x.dim() > 1) {
      return {losses.squeeze(targets.dim), losses.new_zeros({})};
    }
    const Tensor weight = targets.weights.sum();
    return {targets.reduction == at::Reduction::Mean ? losses.sum().div(weight) : losses.sum(),
            weight};
  });
  table.define_floating(name + "_backward", [=](const Call& call) -> Results {
    if (!spatial && RowTargets::suits(call, 1)) {
      return RowTargets(call, 1).gradient(call.floating(0), call.floating(6));
    }
    const Targets targets(call, 1, spatial);
    Tensor gradient = call.floating(0);
    if (targets.reduction == at::Reduction::None && targets.x.dim() > 1) {
      need(gradient.sizes() == at::IntArrayRef(targets.loss_sizes));
      gradient = gradient.unsqueeze(targets.dim);
    } else {
      need(gradient.dim() <= 1 && gradient.numel() == 1 && call.floating(6).numel() == 1);
      if (targets.reduction == at::Reduction::Mean)
        gradient = gradient.div(call.floating(6).squeeze());
    }
    return {allocate(targets.x, targets.x.sizes())
                .zero_()
                .scatter_(targets.dim, targets.classes, targets.weigh(gradient))};
  });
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
  add_likelihood(table, "nll_loss", false);
  add_likelihood(table, "nll_loss2d", true);
}

}  // namespace samebits::bridge
