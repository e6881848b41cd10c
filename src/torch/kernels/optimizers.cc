// The fused optimizers and GradScaler's ops. A fused step takes the roundings of the single-tensor
// one. Nothing here waits for the device.
#include "torch/floating.h"
#include "torch/pointwise.h"
#include "torch/table.h"

namespace samebits::bridge {
namespace {

// One fused call. It starts with lists, of parameters and gradients first, and ends with
// grad_scale and found_inf.
class FusedStep {
 public:
  // The list `optional` may be empty.
  FusedStep(const Call& call, int lists, int optional) : call_(call) {
    need(call.form() == Form::in_place);
    for (int i = 0; i < lists; ++i) {
      lists_.push_back(call.tensors(i));
      need(lists_[i].size() == size() || (i == optional && lists_[i].empty()));
      for (std::size_t k = 0; k < lists_[i].size(); ++k) {
        const Tensor& tensor = lists_[i][k];
        need(tensor.is_floating_point() && tensor.sizes() == lists_[0][k].sizes());
        type_of(tensor.scalar_type());
      }
    }
  }

  std::size_t size() const { return lists_[0].size(); }
  bool has(int list) const { return !lists_[list].empty(); }

  // A number, given as one or as a tensor, in float64 on the device of parameter k.
  Tensor number(int i, std::size_t k) const {
    const Tensor& like = lists_[0][k];
    return call_.is_tensor(i) ? call_.tensor(i).to(like.device(), at::kDouble).reshape({})
                              : like.new_full({}, call_.real(i), at::kDouble);
  }

  // A tensor to update in place, and then to pass to `keep`.
  Tensor working(int list, std::size_t k) const {
    const Tensor& tensor = lists_[list][k];
    return may_skip() && !is_16_bit(tensor.scalar_type()) ? tensor.clone() : widened(tensor);
  }

  void keep(int list, std::size_t k, const Tensor& values) const {
    const Tensor& tensor = lists_[list][k];
    tensor.copy_(may_skip() ? tensor.where(number(call_.size() - 1, k).eq(1), values) : values);
  }

  // Unscaled, and negated to maximise.
  Tensor gradient(std::size_t k, bool maximize) const {
    Tensor values = widened(lists_[1][k]);
    if (!call_.is_none(call_.size() - 2)) {
      values = values.div(number(call_.size() - 2, k).to(values.scalar_type()));
      keep(1, k, values);
    }
    return maximize ? values.neg() : values;
  }

 private:
  bool may_skip() const { return !call_.is_none(call_.size() - 1); }

  const Call& call_;
  std::vector<std::vector<Tensor>> lists_;
};

// A float64 number is rounded once, to the type of the tensor that it acts on.
Tensor for_type_of(const Tensor& like, const Tensor& number) {
  return number.to(like.scalar_type());
}

std::vector<Tensor> step_counts(const Call& call, int i, const FusedStep& step) {
  std::vector<Tensor> counts = call.tensors(i);
  need(counts.size() == step.size());
  for (const Tensor& count : counts) need(count.numel() == 1);
  return counts;
}

Kernel fused_adam(bool decoupled) {
  return [=](const Call& call) -> Results {
    const FusedStep step(call, 5, 4);
    const std::vector<Tensor> counts = step_counts(call, 5, step);
    const double beta1 = call.real(7);
    const double beta2 = call.real(8);
    const double decay = call.real(9);
    need(!call.flag(11) || step.has(4));
    for (std::size_t k = 0; k < step.size(); ++k) {
      const Tensor rate = step.number(6, k);
      const Tensor count = counts[k].to(rate.device(), at::kDouble).reshape({});
      const auto correction = [&](double beta) {
        return compute(Function::pow, {beta, count}).neg_().add_(1);
      };
      const Tensor x = step.working(0, k);
      Tensor g = step.gradient(k, call.flag(12));
      if (decay != 0 && decoupled) x.mul_(for_type_of(x, rate.mul(-decay).add_(1)));
      if (decay != 0 && !decoupled) g = g.add(x, decay);
      const Tensor mean = step.working(2, k).lerp_(g, 1 - beta1);
      Tensor squares = step.working(3, k).mul_(beta2).addcmul_(g, g, 1 - beta2);
      step.keep(2, k, mean);
      step.keep(3, k, squares);
      if (call.flag(11)) step.keep(4, k, squares = squares.maximum(step.working(4, k)));
      const Tensor deviation =
          squares.sqrt().div_(for_type_of(x, correction(beta2).sqrt_())).add_(call.real(10));
      step.keep(
          0, k,
          compute(Function::addcdiv,
                  {x, mean, deviation, for_type_of(x, rate.div(correction(beta1)).neg_())}, x));
    }
    return {};
  };
}

Results fused_sgd(const Call& call) {
  const FusedStep step(call, 3, 2);
  const double momentum = call.real(4);
  need(momentum == 0 || step.has(2));
  for (std::size_t k = 0; k < step.size(); ++k) {
    const Tensor x = step.working(0, k);
    Tensor g = step.gradient(k, call.flag(8));
    if (call.real(3) != 0) g = g.add(x, call.real(3));
    if (momentum != 0) {
      const Tensor velocity =
          call.flag(9) ? g : step.working(2, k).mul_(momentum).add_(g, 1 - call.real(6));
      step.keep(2, k, velocity);
      g = call.flag(7) ? g.add(velocity, momentum) : velocity;
    }
    step.keep(0, k,
              compute(Function::add_scaled, {x, g, for_type_of(x, step.number(5, k).neg())}, x));
  }
  return {};
}

Results fused_adagrad(const Call& call) {
  const FusedStep step(call, 3, -1);
  const std::vector<Tensor> counts = step_counts(call, 3, step);
  for (std::size_t k = 0; k < step.size(); ++k) {
    const Tensor x = step.working(0, k);
    const Tensor count = counts[k].to(x.device(), at::kDouble).reshape({});
    const Tensor rate = step.number(4, k).div(count.sub(1).mul_(call.real(5)).add_(1));
    Tensor g = step.gradient(k, call.flag(8));
    if (call.real(6) != 0) g = g.add(x, call.real(6));
    const Tensor squares = step.working(2, k).addcmul_(g, g);
    step.keep(2, k, squares);
    step.keep(0, k,
              compute(Function::addcdiv,
                      {x, g, squares.sqrt().add_(call.real(7)), for_type_of(x, rate.neg())}, x));
  }
  return {};
}

Results check_and_unscale(const Call& call) {
  const std::vector<Tensor> gradients = call.tensors(0);
  const Tensor& found = call.floats(1);
  need(call.form() == Form::in_place && found.numel() == 1 && call.floats(2).numel() == 1);
  for (const Tensor& gradient : gradients) need(gradient.is_floating_point());
  const Tensor factor = call.floats(2).reshape({});
  for (const Tensor& gradient : gradients) {
    if (gradient.numel() == 0) continue;
    found.masked_fill_(gradient.abs().max().lt(HUGE_VAL).logical_not_(), 1);
    gradient.mul_(factor);
  }
  return {};
}

Results update_scale(const Call& call) {
  const Tensor& scale = call.floats(0);
  const Tensor& streak = call.tensor(1);
  need(call.form() == Form::in_place && scale.numel() == 1 && call.floats(2).numel() == 1);
  need(streak.numel() == 1 && streak.scalar_type() == at::kInt);
  const auto times = [&](double factor) {
    return scale.to(at::kDouble).mul(factor).to(at::kFloat);
  };
  const Tensor failed = call.floats(2).ne(0).reshape({});
  const Tensor due = streak.add(1).eq(call.integer(5)).reshape({});
  const Tensor grown = times(call.real(3));
  scale.copy_(times(call.real(4))
                  .where(failed, grown.where(grown.abs().lt(HUGE_VAL).logical_and(due), scale)));
  streak.add_(1).masked_fill_(failed.logical_or(due), 0);
  return {scale};
}

}  // namespace

void add_optimizers(Table& table) {
  table.define_any("_fused_adam_ _fused_adam_.tensor_lr", fused_adam(false));
  table.define_any("_fused_adamw_ _fused_adamw_.tensor_lr", fused_adam(true));
  table.define_any("_fused_sgd_ _fused_sgd_.tensor_lr", fused_sgd);
  table.define_any("_fused_adagrad_ _fused_adagrad_.tensor_lr", fused_adagrad);
  table.define_any("_amp_foreach_non_finite_check_and_unscale_", check_and_unscale);
  table.define_any("_amp_update_scale_", update_scale);
}

}  // namespace samebits::bridge
