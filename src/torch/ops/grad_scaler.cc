// GradScaler's ops. Nothing here waits for the device.
#include "spec/optimizers.h"
#include "torch/gpu/tensor_lists.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

void check_number(const Tensor& number, at::ScalarType type) {
  decline_unless_type(number, type);
  decline_unless(number.numel() == 1, "tensors of one element");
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

void check_and_unscale(const Call& call, const std::vector<Tensor>& gradients,
                       const Tensor& found_inf, const Tensor& inv_scale) {
  decline_unless(call.form() == Form::in_place, "the in-place form");
  check_number(found_inf, at::kFloat);
  check_number(inv_scale, at::kFloat);
  for (const Tensor& gradient : gradients) decline_unless_floating(gradient);
  const Tensor factor = inv_scale.reshape({});
  if (unscale_in_one_kernel(gradients, found_inf, factor)) return;
  for (const Tensor& gradient : gradients) {
    if (gradient.numel() == 0) continue;
    found_inf.masked_fill_(gradient.abs().max().lt(HUGE_VAL).logical_not_(), 1);
    gradient.mul_(factor);
  }
}

Tensor update_scale(const Call& call, const Tensor& scale, const Tensor& streak,
                    const Tensor& found_inf, double growth, double backoff, int64_t interval) {
  decline_unless(call.form() == Form::in_place, "the in-place form");
  check_number(scale, at::kFloat);
  check_number(streak, at::kInt);
  check_number(found_inf, at::kFloat);
  for_each(device(), 1, 1,
           ScaleUpdate{out(scale).data, out<int32_t>(streak).data, in(found_inf).data, growth,
                       backoff, interval});
  return scale;
}

const OpModule kGradScalerOps([](OpRegistry& registry) {
  registry.define("_amp_foreach_non_finite_check_and_unscale_(self, found_inf, inv_scale)",
                  check_and_unscale);
  registry.define(
      "_amp_update_scale_(self, growth_tracker, found_inf, scale_growth_factor, "
      "scale_backoff_factor, growth_interval)",
      update_scale);
});

}  // namespace
}  // namespace samebits::bridge
