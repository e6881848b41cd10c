// The fused optimizers, whose formulas are in spec/optimizers.inc. A GPU takes the usual call in
// one multi-tensor kernel, and any other call goes one parameter at a time. Nothing here waits for
// the device.
#include "spec/optimizers.h"

#include "torch/gpu/tensor_lists.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

using TensorList = std::vector<Tensor>;

// What every fused optimizer is given.
struct StepInputs {
  using Fields = FieldTypes<TensorList, TensorList, TensorOrReal, double, bool, OptionalTensor,
                            OptionalTensor>;
  TensorList parameters;
  TensorList gradients;
  TensorOrReal rate;
  double weight_decay;
  bool maximize;
  Tensor grad_scale;
  Tensor found_inf;
};

// One number of that type, on the device of `like`. Undefined stays undefined.
Tensor number_beside(const Tensor& like, const Tensor& number, at::ScalarType type) {
  if (!number.defined()) return number;
  decline_unless(number.numel() == 1, "tensors of one element");
  if (number.is_cpu() && !like.is_cpu()) return like.new_full({}, number.item(), type);
  return number.to(like.device(), type);
}

class FusedStep {
 public:
  // `counts` has the number of steps for each parameter, or is null.
  FusedStep(const Call& call, const StepInputs& given, c10::ArrayRef<const TensorList*> states,
            const TensorList* counts)
      : given_(given), lists_{&given.parameters, &given.gradients}, counts_(counts) {
    decline_unless(call.form() == Form::in_place, "the in-place form");
    lists_.append(states.begin(), states.end());
    for (const TensorList* list : lists_) {
      decline_unless(list->size() == size(), "lists of one length");
      for (std::size_t k = 0; k < size(); ++k) {
        const Tensor& tensor = (*list)[k];
        decline_type_unless(infinity_bits(tensor.scalar_type()) != 0, tensor.scalar_type());
        decline_unless(tensor.sizes() == given.parameters[k].sizes() &&
                           tensor.device() == given.parameters[0].device(),
                       "tensors of their parameter's shape, on one device");
        decline_if_expanded(tensor);
      }
    }
    if (counts == nullptr) return;
    decline_unless(counts->size() == size(), "lists of one length");
    for (const Tensor& count : *counts)
      decline_unless(count.numel() == 1, "tensors of one element");
  }

  void run(OptimizerSettings settings) const {
    if (size() == 0) return;
    const Tensor& like = given_.parameters[0];
    const Tensor grad_scale = number_beside(like, given_.grad_scale, at::kFloat);
    const Tensor found_inf = number_beside(like, given_.found_inf, at::kFloat);
    Tensor rate = given_.rate.tensor;
    if (!rate.defined() || rate.is_cpu()) {
      settings.rate.constant = rate.defined() ? rate.item<double>() : given_.rate.number;
    } else {
      rate =
          number_beside(like, rate, rate.scalar_type() == at::kDouble ? at::kDouble : at::kFloat);
      settings.rate = {rate.const_data_ptr(), type_of(rate.scalar_type())};
    }
    settings.weight_decay = given_.weight_decay;
    settings.maximize = given_.maximize;
    settings.grad_scale = in(grad_scale).data;
    settings.found_inf = in(found_inf).data;
    if (run_in_one_kernel(settings)) return;
    for (std::size_t k = 0; k < size(); ++k) update(settings, k);
  }

 private:
  std::size_t size() const { return given_.parameters.size(); }
  int states() const { return static_cast<int>(lists_.size()) - 2; }

  // Returns false, having done nothing, unless a GPU's kernel can take the whole call.
  bool run_in_one_kernel(const OptimizerSettings& settings) const {
    TensorLists tensors;
    for (const TensorList* list : lists_) tensors.add(*list, true);
    if (!tensors.suit_one_kernel() || !tensors.have_uniform_types() ||
        (counts_ != nullptr && !std::ranges::all_of(*counts_, is_float32_number))) {
      return false;
    }
    cuda::OptimizerStep step{settings, states()};
    for (std::size_t i = 0; i < lists_.size(); ++i) {
      step.types[i] = type_of(lists_[i]->front().scalar_type());
      if ((step.types[i] == Type::float64) != (step.types[0] == Type::float64)) return false;
    }
    std::vector<cuda::TensorEntry> entries;
    for (std::size_t k = 0; k < size(); ++k) {
      entries.push_back(tensors.entry(k));
      if (counts_ == nullptr) continue;
      entries.back().data[2 + kMaxOptimizerStates] =
          const_cast<void*>((*counts_)[k].const_data_ptr());
    }
    DeviceScope::gpu()->run_for_all(step, entries);
    return true;
  }

  // A tensor of another type or layout than the kernel's is updated through a copy.
  void update(const OptimizerSettings& settings, std::size_t k) const {
    const Tensor& parameter = given_.parameters[k];
    const Tensor x =
        widened(parameter.is_non_overlapping_and_dense() ? parameter : parameter.contiguous());
    c10::SmallVector<Tensor, 2 + kMaxOptimizerStates> working{x};
    for (std::size_t i = 1; i < lists_.size(); ++i) {
      const Tensor& tensor = (*lists_[i])[k];
      const bool lines_up = tensor.dtype() == x.dtype() && tensor.strides() == x.strides();
      working.push_back(lines_up ? tensor
                                 : x.new_empty_strided(x.sizes(), x.strides()).copy_(tensor));
    }
    const Tensor count =
        counts_ == nullptr ? Tensor() : number_beside(x, (*counts_)[k], at::kFloat);
    with_real_type(x, [&]<class T>(T) {
      const auto data = [&](int i) { return static_cast<T*>(working[i].mutable_data_ptr()); };
      OptimizerArgs<T> args{settings, x.numel(), data(0), data(1), states(), {}, in(count).data};
      for (int i = 0; i < states(); ++i) args.states[i] = data(2 + i);
      device().run(args);
    });
    for (std::size_t i = 0; i < lists_.size(); ++i) {
      const Tensor& tensor = (*lists_[i])[k];
      const bool was_written = i != 1 || settings.grad_scale != nullptr;
      if (was_written && !working[i].is_same(tensor)) tensor.copy_(working[i]);
    }
  }

  const StepInputs& given_;
  c10::SmallVector<const TensorList*, 2 + kMaxOptimizerStates> lists_;
  const TensorList* counts_;
};

Kernel fused_adam(Optimizer kind) {
  return [=](const Call& call, const StepInputs& given, const TensorList& means,
             const TensorList& squares, const TensorList& largest_squares, const TensorList& counts,
             double beta1, double beta2, double epsilon, bool amsgrad) {
    const TensorList* const states[] = {&means, &squares, &largest_squares};
    FusedStep(call, given, {states, amsgrad ? 3U : 2U}, &counts)
        .run(
            {.kind = kind, .epsilon = epsilon, .beta1 = beta1, .beta2 = beta2, .amsgrad = amsgrad});
  };
}

void fused_sgd(const Call& call, const StepInputs& given, const TensorList& velocities,
               double momentum, double dampening, bool nesterov, bool first_step) {
  const TensorList* const states[] = {&velocities};
  FusedStep(call, given, {states, momentum == 0 ? 0U : 1U}, nullptr)
      .run({.kind = Optimizer::sgd,
            .momentum = momentum,
            .dampening = dampening,
            .nesterov = nesterov,
            .first_step = first_step});
}

void fused_adagrad(const Call& call, const StepInputs& given, const TensorList& squares,
                   const TensorList& counts, double rate_decay, double epsilon) {
  FusedStep(call, given, {&squares}, &counts)
      .run({.kind = Optimizer::adagrad, .epsilon = epsilon, .rate_decay = rate_decay});
}

const OpModule kOptimizerOps([](OpRegistry& registry) {
  const auto define = [&](const std::string& name, const std::string& own_arguments,
                          Kernel kernel) {
    registry.define(
        name + " " + name +
            ".tensor_lr(self, grads, lr, weight_decay, maximize, grad_scale, found_inf, " +
            own_arguments + ")",
        std::move(kernel));
  };
  const std::string adam =
      "exp_avgs, exp_avg_sqs, max_exp_avg_sqs, state_steps, beta1, beta2, eps, amsgrad";
  define("_fused_adam_", adam, fused_adam(Optimizer::adam));
  define("_fused_adamw_", adam, fused_adam(Optimizer::adamw));
  define("_fused_sgd_", "momentum_buffer_list, momentum, dampening, nesterov, is_first_step",
         fused_sgd);
  define("_fused_adagrad_", "state_sums, state_steps, lr_decay, eps", fused_adagrad);
});

}  // namespace
}  // namespace samebits::bridge
