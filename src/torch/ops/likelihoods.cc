// The negative log likelihood: a gather, then a lane sum.
#include "composite/reductions.h"
#include "spec/losses.h"
#include "torch/gpu/tensor_lists.h"
#include "torch/support/floating.h"
#include "torch/ops/losses.h"
#include "torch/support/pointwise.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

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
    check_index_range(classes, 0, x.size(dim));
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
    composite::sum<float>(device(), Term::value, {terms.data(), Layout::contiguous({2, rows})}, 0b10,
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
    composite::map(device(), Function::identity, d_x, {0.0});
    for_each_counted([&](int64_t row, int64_t target) { d_x(row, target) = -share; });
    return {result};
  }

 private:
  template <class CallSite>
  void for_each_counted(const CallSite& site) const {
    for (int64_t row = 0, classes = x_.size(1); row < targets_.size(0); ++row) {
      const int64_t target = targets_(row);
      if (target == ignored_) continue;
      need(target >= 0 && target < classes);
      site(row, target);
    }
  }

  const Tensor& x_;
  View<const int64_t> targets_;
  bool mean_;
  int64_t ignored_;
};

// The usual call on a GPU, for which its backend has single kernels: float32, and one result.
class ReducedLikelihood {
 public:
  // The call's arguments are as for `Targets`.
  ReducedLikelihood(const Call& call, int first, bool spatial) : x_(call.floating(first)) {
    const Tensor& target = call.tensor(first + 1);
    const int64_t reduction = reduction_of(call, first + 3);
    if (!x_.is_cuda() || x_.scalar_type() != at::kFloat || x_.dim() != (spatial ? 4 : 2) ||
        x_.numel() == 0 || target.scalar_type() != at::kLong || reduction == at::Reduction::None) {
      return;
    }
    need(target.sizes() == x_.select(1, 0).sizes());
    class_weights_ = contiguous_if_defined(call.optional_floating(first + 2));
    need(!class_weights_.defined() || class_weights_.sizes() == at::IntArrayRef{x_.size(1)});
    targets_ = target.reshape({x_.size(0), -1});
    likelihood_ = Likelihood{in<int64_t>(targets_), x_.size(1), in(class_weights_).data,
                             call.integer(first + 4), reduction == at::Reduction::Mean};
  }

  // Each is empty for any other call.
  Results loss() const {
    if (!likelihood_.has_value()) return {};
    const Tensor x = x_.reshape({x_.size(0), x_.size(1), -1});
    Results results{allocate(x, {}), allocate(x, {})};
    const LikelihoodArgs args{*likelihood_, in(x), out(results[0]).data, out(results[1]).data};
    return device().try_run(args) ? results : Results();
  }

  Results gradient(const Tensor& d_loss, const Tensor& weight) const {
    if (!likelihood_.has_value() || !is_plain_here(d_loss) || !is_plain_here(weight)) return {};
    need(d_loss.dim() <= 1 && d_loss.numel() == 1 && weight.numel() == 1);
    Results results{allocate(x_, x_.sizes())};
    const LikelihoodGradientArgs args{*likelihood_, in(d_loss).data, in(weight).data,
                                      out(results[0]).data};
    return device().try_run(args) ? results : Results();
  }

 private:
  const Tensor& x_;
  Tensor targets_;
  Tensor class_weights_;
  std::optional<Likelihood> likelihood_;
};

void add_likelihood(OpRegistry& table, const std::string& name, bool spatial) {
  table.define_floating(name + "_forward", [=](const Call& call) -> Results {
    if (!spatial && RowTargets::suits(call, 0)) return RowTargets(call, 0).loss();
    if (Results usual = ReducedLikelihood(call, 0, spatial).loss(); !usual.empty()) return usual;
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
    if (call.floating(1).is_cuda()) {
      Results usual =
          ReducedLikelihood(call, 1, spatial).gradient(call.floating(0), call.floating(6));
      if (!usual.empty()) return usual;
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

void add_likelihoods(OpRegistry& table) {
  add_likelihood(table, "nll_loss", false);
  add_likelihood(table, "nll_loss2d", true);
}

}  // namespace samebits::bridge
