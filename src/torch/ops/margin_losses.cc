// The multi-class and multi-label hinge losses.
#include "torch/ops/losses.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// [sample, class]
Tensor as_scores(const Tensor& x) {
  decline_unless(x.dim() <= 2 && at_least_1d(x).size(-1) > 0, "scores as [sample, class]");
  return x.dim() == 2 ? x : x.reshape({1, x.numel()});
}

// Each sample's share of the gradient, divided by the number of classes, as a column.
Tensor class_share(const Tensor& gradient, const Tensor& scores, LossReduction reduction) {
  decline_unless(gradient.numel() == (reduction == at::Reduction::None ? scores.size(0) : 1),
                 "a gradient of the output's shape");
  return share(gradient, scores.select(1, 0), reduction)
      .div(scores.size(1))
      .reshape({gradient.numel(), 1});
}

struct MarginArguments {
  using Fields = FieldTypes<RealTensor, Tensor, double, double, OptionalRealTensor>;
  Tensor x;
  const Tensor& target;
  double p;
  double margin;
  Tensor weight;
};

struct Margins {
  explicit Margins(const MarginArguments& given)
      : scores(as_scores(given.x)), squared(given.p == 2) {
    const Tensor& target = given.target;
    const Tensor& weight = given.weight;
    decline_unless(squared || given.p == 1, "p = 1 or p = 2");
    decline_unless(
        target.scalar_type() == at::kLong && target.dim() <= 1 && target.numel() == scores.size(0),
        "one int64 target for each sample");
    decline_unless(!weight.defined() || (weight.dim() <= 1 && weight.numel() == scores.size(1)),
                   "one weight for each class");
    check_index_range(target, 0, scores.size(1));
    classes = target.reshape({scores.size(0), 1});
    weights = weight.defined() ? weight.take(classes) : scores.new_ones({});
    violations = scores.add(scores.gather(1, classes).neg_().add_(given.margin))
                     .relu_()
                     .scatter_(1, classes, 0);
  }

  Tensor scores;
  bool squared;
  Tensor classes;
  Tensor weights;
  Tensor violations;
};

Results class_margin_loss(const MarginArguments& given, LossReduction reduction) {
  const Margins margins(given);
  const Tensor terms = margins.squared ? margins.violations.square() : margins.violations;
  const Tensor losses = terms.mul(margins.weights).mean(1).view(given.target.sizes());
  return {reduced(losses, reduction)};
}

Results class_margin_gradient(const RealTensor& gradient, const MarginArguments& given,
                              LossReduction reduction) {
  const Margins margins(given);
  const Tensor slopes = margins.squared ? margins.violations.mul(2) : margins.violations.sign();
  slopes.scatter_(1, margins.classes, slopes.sum(1, true).neg_());
  slopes.mul_(margins.weights.mul(class_share(gradient, margins.scores, reduction)));
  return {slopes.reshape(given.x.sizes())};
}

// A sample's labels end at its first -1.
struct Labels {
  Labels(const Tensor& x, const Tensor& target) : scores(as_scores(x)) {
    decline_unless(target.scalar_type() == at::kLong && as_scores(target).sizes() == scores.sizes(),
                   "int64 targets of the scores' shape");
    decline_unless((x.dim() == 2) == (target.dim() == 2), "targets of the scores' rank");
    check_index_range(target, -1, scores.size(1));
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

Results label_margin_loss(const RealTensor& x, const Tensor& target, LossReduction reduction) {
  const Labels labels(x, target);
  const Tensor losses = labels.over_violations([](const Tensor& violations, const Tensor&) {
    return violations.sum({1, 2}).div_(violations.size(2));
  });
  return {reduced(x.dim() == 2 ? losses : losses.squeeze(), reduction),
          labels.is_label.to(x.scalar_type()).reshape(target.sizes())};
}

Results label_margin_gradient(const RealTensor& gradient, const RealTensor& x, const Tensor& target,
                              LossReduction reduction) {
  const Labels labels(x, target);
  const Tensor slopes = labels.over_violations([](const Tensor& violations, const Tensor& classes) {
    return violations.sign_().sum(1).scatter_add_(1, classes, violations.sum(2).neg_());
  });
  slopes.mul_(class_share(gradient, labels.scores, reduction));
  return {slopes.reshape(x.sizes())};
}

const OpModule kMarginLossOps([](OpRegistry& registry) {
  const std::string names = "self, target, p, margin, weight, reduction)";
  registry.define_floating("multi_margin_loss(" + names, class_margin_loss);
  registry.define_floating("multi_margin_loss_backward(grad_output, " + names,
                           class_margin_gradient);
  registry.define_floating("multilabel_margin_loss_forward(self, target, reduction)",
                           label_margin_loss);
  registry.define_floating(
      "multilabel_margin_loss_backward(grad_output, self, target, reduction; is_target)",
      label_margin_gradient);
});

}  // namespace
}  // namespace samebits::bridge
