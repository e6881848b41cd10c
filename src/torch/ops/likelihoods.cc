// The negative log likelihood: a gather, then a lane sum.
#include "spec/losses.h"
#include "torch/ops/losses.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/pointwise.h"

namespace samebits::bridge {
namespace {

struct LikelihoodInputs {
  using Fields = FieldTypes<RealTensor, Tensor, OptionalRealTensor, LossReduction, int64_t>;
  Tensor x;
  const Tensor& target;
  Tensor class_weights;
  LossReduction reduction;
  int64_t ignore_index;

  int class_dim() const { return x.dim() == 1 ? 0 : 1; }
  bool keeps_each_loss() const { return reduction == at::Reduction::None && x.dim() > 1; }

  Sizes loss_sizes() const {
    Sizes sizes(x.sizes());
    sizes.erase(sizes.begin() + class_dim());
    return sizes;
  }

  void check(bool spatial) const {
    decline_unless(spatial ? x.dim() == 4 : x.dim() == 1 || x.dim() == 2,
                   "an input of the op's rank");
    decline_unless(
        target.scalar_type() == at::kLong || (target.scalar_type() == at::kByte && !spatial),
        "int64 targets");
    decline_unless(target.sizes() == at::IntArrayRef(loss_sizes()) ||
                       (x.dim() == 1 && target.dim() == 1 && target.numel() == 1),
                   "a target for each loss");
    decline_unless(
        !class_weights.defined() || class_weights.sizes() == at::IntArrayRef{x.size(class_dim())},
        "a weight for each class");
  }
};

// The classes that the targets pick. Tensors have x's rank, with one class.
struct Targets {
  explicit Targets(const LikelihoodInputs& given) {
    const Tensor column =
        given.target.to(at::kLong).reshape(given.loss_sizes()).unsqueeze(given.class_dim());
    ignored = column.eq(given.ignore_index);
    classes = column.masked_fill(ignored, 0);
    check_index_range(classes, 0, given.x.size(given.class_dim()));
    weights = given.class_weights.defined()
                  ? given.class_weights.take(classes).masked_fill_(ignored, 0)
                  : ignored.logical_not().to(given.x.scalar_type());
  }

  // -weight * values, and zero where the target is ignored, whatever the value.
  Tensor weigh(const Tensor& values) const {
    return compute(Function::multiply_twice, {weights, values, -1.0}).masked_fill_(ignored, 0);
  }

  Tensor ignored;
  Tensor classes;
  Tensor weights;
};

// With the dimensions after the first `kept` merged into one, of positions.
template <class T>
View<const T> by_position(const Tensor& tensor, int kept, Tensor& storage) {
  storage = tensor.dim() > kept ? tensor.flatten(kept) : tensor;
  View<const T> view = in<T>(storage);
  if (view.layout.rank == kept) view.layout.push({1, 0});
  return view;
}

// Offers the usual call, a batch with one result, to the backend's fused kernel.
// `try_run(likelihood)` returns whether that took it.
template <class TryRun>
bool run_fused(const LikelihoodInputs& given, const TryRun& try_run) {
  if (given.x.dim() == 1 || given.x.numel() == 0 || given.target.scalar_type() != at::kLong ||
      given.keeps_each_loss()) {
    return false;
  }
  Tensor targets;
  const Tensor class_weights = contiguous_if_defined(given.class_weights);
  return with_real_type(given.x, [&]<class T>(T) {
    return try_run(Likelihood<T>{by_position<int64_t>(given.target, 1, targets), given.x.size(1),
                                 in<T>(class_weights).data, given.ignore_index,
                                 given.reduction == at::Reduction::Mean});
  });
}

Results likelihood_loss(const LikelihoodInputs& given) {
  Results results{allocate(given.x, {}), allocate(given.x, {})};
  const bool fused = run_fused(given, [&]<class T>(const Likelihood<T>& likelihood) {
    Tensor x;
    return device().try_run(LikelihoodArgs<T>{likelihood, by_position<T>(given.x, 2, x),
                                              out<T>(results[0]).data, out<T>(results[1]).data});
  });
  if (fused) return results;
  const Targets targets(given);
  const Tensor losses = targets.weigh(given.x.gather(given.class_dim(), targets.classes));
  if (given.keeps_each_loss()) return {losses.squeeze(given.class_dim()), losses.new_zeros({})};
  const Tensor weight = targets.weights.sum();
  return {given.reduction == at::Reduction::Mean ? losses.sum().div(weight) : losses.sum(), weight};
}

Tensor likelihood_gradient(const LikelihoodInputs& given, const Tensor& d_loss,
                           const Tensor& total_weight) {
  if (given.keeps_each_loss()) {
    check_gradient_shape(d_loss, given.loss_sizes());
  } else {
    decline_unless(d_loss.dim() <= 1 && d_loss.numel() == 1 && total_weight.numel() == 1,
                   "one gradient and one total weight");
  }
  Tensor d_x = allocate(given.x, given.x.sizes());
  const bool fused =
      d_loss.device() == d_x.device() && total_weight.device() == d_x.device() &&
      run_fused(given, [&]<class T>(const Likelihood<T>& likelihood) {
        return device().try_run(LikelihoodGradientArgs<T>{
            likelihood, in<T>(d_loss).data, in<T>(total_weight).data, out<T>(d_x).data});
      });
  if (fused) return d_x;
  const Targets targets(given);
  const Tensor shares = given.keeps_each_loss() ? d_loss.unsqueeze(given.class_dim())
                        : given.reduction == at::Reduction::Mean
                            ? d_loss.div(total_weight.squeeze())
                            : d_loss;
  return d_x.zero_().scatter_(given.class_dim(), targets.classes, targets.weigh(shares));
}

void define_likelihood(OpRegistry& registry, const std::string& name, bool spatial) {
  const std::string inputs = "self, target, weight, reduction, ignore_index";
  registry.define_floating(name + "_forward(" + inputs + ")", [=](const LikelihoodInputs& given) {
    given.check(spatial);
    return likelihood_loss(given);
  });
  registry.define_floating(
      name + "_backward(grad_output, " + inputs + ", total_weight)",
      [=](const RealTensor& d_loss, const LikelihoodInputs& given, const RealTensor& total_weight) {
        given.check(spatial);
        return likelihood_gradient(given, d_loss, total_weight);
      });
}

const OpModule kLikelihoodOps([](OpRegistry& registry) {
  define_likelihood(registry, "nll_loss", /*spatial=*/false);
  define_likelihood(registry, "nll_loss2d", /*spatial=*/true);
});

}  // namespace
}  // namespace samebits::bridge
