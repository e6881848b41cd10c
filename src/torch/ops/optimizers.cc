// The fused optimizers and GradScaler's ops. A fused step takes the roundings of the single-tensor
// one: a GPU has a multi-tensor kernel for the usual call, and any other is composed from ops.
// Nothing here waits for the device.
#include "spec/optimizers.h"

#include "torch/gpu/runtime.h"
#include "torch/gpu/tensor_lists.h"
#include "torch/support/floating.h"
#include "torch/support/pointwise.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

bool is_float32_number(const Tensor& tensor) {
  return is_plain_here(tensor) && tensor.scalar_type() == at::kFloat && tensor.numel() == 1;
}

// In float64, on the device of `like`.
Tensor number_beside(const Tensor& like, const Tensor& number) {
  if (number.is_cpu() && !like.is_cpu()) return like.new_full({}, number.item(), at::kDouble);
  return number.to(like.device(), at::kDouble).reshape({});
}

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
    return call_.is_tensor(i) ? number_beside(like, call_.tensor(i))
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

  // Returns false, having done nothing, unless the GPU's kernel can take the call. It uses the
  // first `states` lists after the gradients, and the learning rate is argument `rate`.
  bool run_in_one_kernel(OptimizerSettings settings, int states, int rate,
                         const std::vector<Tensor>& counts = {}) const {
    TensorLists tensors;
    for (int list = 0; list < 2 + states; ++list) tensors.add(lists_[list], true);
    if (!tensors.suit_one_kernel() || !tensors.have_uniform_types() ||
        !std::all_of(counts.begin(), counts.end(), is_float32_number) ||
        !read_rate(rate, settings.rate) || !find_number(call_.size() - 2, settings.grad_scale) ||
        !find_number(call_.size() - 1, settings.found_inf)) {
      return false;
    }
    cuda::OptimizerStep step{settings, states};
    for (int list = 0; list < 2 + states; ++list) {
      step.types[list] = type_of(lists_[list][0].scalar_type());
      if ((step.types[list] == Type::float64) != (step.types[0] == Type::float64)) return false;
    }
    std::vector<cuda::TensorEntry> entries;
    for (std::size_t k = 0; k < size(); ++k) {
      entries.push_back(tensors.entry(k));
      if (counts.empty()) continue;
      entries.back().data[2 + kMaxOptimizerStates] = const_cast<void*>(counts[k].const_data_ptr());
    }
    DeviceScope::gpu()->run_for_all(step, entries);
    return true;
  }

 private:
  bool read_rate(int i, DeviceNumber& rate) const {
    if (!call_.is_tensor(i) || call_.tensor(i).is_cpu()) {
      rate.constant = call_.is_tensor(i) ? call_.tensor(i).item<double>() : call_.real(i);
      return true;
    }
    const Tensor& number = call_.tensor(i);
    const bool is_wide = number.scalar_type() == at::kDouble;
    if (!is_plain_here(number) || number.numel() != 1) return false;
    rate = {number.const_data_ptr(), is_wide ? Type::float64 : Type::float32};
    return is_wide || is_float32_number(number);
  }

  bool find_number(int i, const float*& address) const {
    if (call_.is_none(i)) return true;
    if (!is_float32_number(call_.tensor(i))) return false;
    address = call_.tensor(i).const_data_ptr<float>();
    return true;
  }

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
    const OptimizerSettings settings{.kind = decoupled ? Optimizer::adamw : Optimizer::adam,
                                     .weight_decay = decay,
                                     .maximize = call.flag(12),
                                     .epsilon = call.real(10),
                                     .beta1 = beta1,
                                     .beta2 = beta2,
                                     .amsgrad = call.flag(11)};
    if (step.run_in_one_kernel(settings, settings.amsgrad ? 3 : 2, 6, counts)) return {};
    for (std::size_t k = 0; k < step.size(); ++k) {
      const Tensor rate = step.number(6, k);
      const Tensor count = number_beside(rate, counts[k]);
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
  const OptimizerSettings settings{.kind = Optimizer::sgd,
                                   .weight_decay = call.real(3),
                                   .maximize = call.flag(8),
                                   .momentum = momentum,
                                   .dampening = call.real(6),
                                   .nesterov = call.flag(7),
                                   .first_step = call.flag(9)};
  if (step.run_in_one_kernel(settings, momentum == 0 ? 0 : 1, 5)) return {};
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
  const OptimizerSettings settings{.kind = Optimizer::adagrad,
                                   .weight_decay = call.real(6),
                                   .maximize = call.flag(8),
                                   .epsilon = call.real(7),
                                   .rate_decay = call.real(5)};
  if (step.run_in_one_kernel(settings, 1, 4, counts)) return {};
  for (std::size_t k = 0; k < step.size(); ++k) {
    const Tensor x = step.working(0, k);
    const Tensor count = number_beside(x, counts[k]);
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

// Returns false, having done nothing, unless the GPU's kernel can take the call.
bool unscale_in_one_kernel(const std::vector<Tensor>& gradients, const Tensor& found,
                           const Tensor& factor) {
  TensorLists tensors;
  tensors.add(gradients, true);
  if (!tensors.suit_one_kernel() || !tensors.have_uniform_types() || !is_float32_number(found) ||
      !is_float32_number(factor)) {
    return false;
  }
  std::vector<cuda::TensorEntry> entries;
  entries.reserve(gradients.size());
  for (std::size_t k = 0; k < gradients.size(); ++k) entries.push_back(tensors.entry(k));
  DeviceScope::gpu()->run_for_all(
      cuda::Unscaling{type_of(gradients[0].scalar_type()), in(factor).data, out(found).data},
      entries);
  return true;
}

Results check_and_unscale(const Call& call) {
  const std::vector<Tensor> gradients = call.tensors(0);
  const Tensor& found = call.floats(1);
  need(call.form() == Form::in_place && found.numel() == 1 && call.floats(2).numel() == 1);
  for (const Tensor& gradient : gradients) need(gradient.is_floating_point());
  const Tensor factor = call.floats(2).reshape({});
  if (unscale_in_one_kernel(gradients, found, factor)) return {};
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
  for_each(device(), 1, 1,
           ScaleUpdate{out(scale).data, out<int32_t>(streak).data, in(call.floats(2)).data,
                       call.real(3), call.real(4), call.integer(5)});
  return {scale};
}

}  // namespace

void add_optimizers(OpRegistry& table) {
  table.define_any("_fused_adam_ _fused_adam_.tensor_lr", fused_adam(false));
  table.define_any("_fused_adamw_ _fused_adamw_.tensor_lr", fused_adam(true));
  table.define_any("_fused_sgd_ _fused_sgd_.tensor_lr", fused_sgd);
  table.define_any("_fused_adagrad_ _fused_adagrad_.tensor_lr", fused_adagrad);
  table.define_any("_amp_foreach_non_finite_check_and_unscale_", check_and_unscale);
  table.define_any("_amp_update_scale_", update_scale);
}

}  // namespace samebits::bridge
