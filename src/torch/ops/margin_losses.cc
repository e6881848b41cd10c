// The multi-class and multi-label hinge losses.
#include "torch/support/floating.h"
#include "torch/ops/losses.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// [sample, class]
Tensor as_scores(const Tensor& x) {
  need(x.dim() <= 2 && at_least_1d(x).size(-1) > 0);
  return x.dim() == 2 ? x : x.reshape({1, x.numel()});
}

// Each sample's share of the gradient, divided by the number of classes, as a column.
Tensor class_share(const Tensor& gradient, const Tensor& scores, int64_t reduction) {
  need(gradient.numel() == (reduction == at::Reduction::None ? scores.size(0) : 1));
  return share(gradient, scores.select(1, 0), reduction)
      .div(scores.size(1))
      .reshape({gradient.numel(), 1});
}

struct Margins {
  // The call's arguments from `first` on are x, target, p, margin, weight and reduction.
  Margins(const Call& call, int first)
      : scores(as_scores(call.floating(first))),
        squared(call.real(first + 2) == 2),
        reduction(reduction_of(call, first + 5)) {
    const Tensor& target = call.tensor(first + 1);
    const Tensor weight = call.optional_floating(first + 4);
    need((squared || call.real(first + 2) == 1) && target.scalar_type() == at::kLong);
    need(target.dim() <= 1 && target.numel() == scores.size(0));
    need(!weight.defined() || (weight.dim() <= 1 && weight.numel() == scores.size(1)));
    need_within(target, 0, scores.size(1));
    classes = target.reshape({scores.size(0), 1});
    weights = weight.defined() ? weight.take(classes) : scores.new_ones({});
    violations = scores.add(scores.gather(1, classes).neg_().add_(call.real(first + 3)))
                     .relu_()
                     .scatter_(1, classes, 0);
  }

  Tensor scores;
  bool squared;
  int64_t reduction;
  Tensor classes;
  Tensor weights;
  Tensor violations;
};

Results class_margin_loss(const Call& call) {
  const Margins margins(call, 0);
  const Tensor terms = margins.squared ? margins.violations.square() : margins.violations;
  const Tensor losses = terms.mul(margins.weights).mean(1).view(call.tensor(1).sizes());
  return {reduced(losses, margins.reduction)};
}

Results class_margin_gradient(const Call& call) {
  const Margins margins(call, 1);
  const Tensor slopes = margins.squared ? margins.violations.mul(2) : margins.violations.sign();
  slopes.scatter_(1, margins.classes, slopes.sum(1, true).neg_());
  slopes.mul_(
      margins.weights.mul(class_share(call.floating(0), margins.scores, margins.reduction)));
  return {slopes.reshape(call.floating(1).sizes())};
}

// A sample's labels end at its first -1.
struct Labels {
  Labels(const Tensor& x, const Tensor& target) : scores(as_scores(x)) {
    need(target.scalar_type() == at::kLong && as_scores(target).sizes() == scores.sizes());
    need((x.dim() == 2) == (target.dim() == 2));
    need_within(target, -1, scores.size(1));
    unused = as_scores(target).lt(0).cumsum(1).gt(0);
    classes = as_scores(target).masked_fill(unused, 0);
    is_label = classes.new_zeros(classes.sizes())
                   .scatter_add_(1, classes, unused.logical_not().to(at::kLong))
                   .gt(0);
  }

  // Joins finish(violations as [sample, label, class], the samples' classes) over all samples.
  template <class Finish>
  Tensor over_violations(Finish finish) const {
    return in_parts(
        scores.size(0), scores.size(1) * scores.size(1), 0, [&](int64_t first, int64_t count) {
          const auto part = [&](const Tensor& tensor) { return tensor.narrow(0, first, count); };
          const Tensor margins = part(scores).gather(1, part(classes)).neg_().add_(1);
          const Tensor skipped = part(unused).unsqueeze(2).logical_or(part(is_label).unsqueeze(1));
          return finish(
              margins.unsqueeze(2).add(part(scores).unsqueeze(1)).relu_().masked_fill_(skipped, 0),
              part(classes));
        });
  }

  Tensor scores;
  Tensor unused;
  Tensor classes;
  Tensor is_label;
};

Results label_margin_loss(const Call& call) {
  const Tensor& x = call.floating(0);
  const Labels labels(x, call.tensor(1));
  const Tensor losses = labels.over_violations([](const Tensor& violations, const Tensor&) {
    return violations.sum({1, 2}).div_(violations.size(2));
  });
  return {reduced(x.dim() == 2 ? losses : losses.squeeze(), reduction_of(call, 2)),
          labels.is_label.to(x.scalar_type()).reshape(call.tensor(1).sizes())};
}

Results label_margin_gradient(const Call& call) {
  const Labels labels(call.floating(1), call.tensor(2));
  const Tensor slopes = labels.over_violations([](const Tensor& violations, const Tensor& classes) {
    return violations.sign_().sum(1).scatter_add_(1, classes, violations.sum(2).neg_());
  });
  slopes.mul_(class_share(call.floating(0), labels.scores, reduction_of(call, 3)));
  return {slopes.reshape(call.floating(1).sizes())};
}

}  // namespace

void add_margin_losses(Table& table) {
  table.define_floating("multi_margin_loss", class_margin_loss);
  table.define_floating("multi_margin_loss_backward", class_margin_gradient);
  table.define_floating("multilabel_margin_loss_forward", label_margin_loss);
  table.define_floating("multilabel_margin_loss_backward", label_margin_gradient);
}

}  // namespace samebits::bridge
