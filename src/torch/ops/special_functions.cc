// Rare pointwise ops whose arguments are not simply their function's.
#include "torch/support/floating.h"
#include "torch/support/pointwise.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

Kernel bessel_of_order(Function function, double order) {
  return [=](const Call& call) -> Results {
    return {pointwise(function, Promotion::floating, {call.tensor(0), order}, call.destination())};
  };
}

Kernel polygamma_with(int x, int order) {
  return [=](const Call& call) -> Results {
    need(call.integer(order) >= 0);
    return {pointwise(Function::polygamma, Promotion::floating,
                      {call.tensor(x), static_cast<double>(call.integer(order))},
                      call.destination())};
  };
}

Results round_to_decimals(const Call& call) {
  const Tensor& x = call.floating(0);
  const double scale = spec::wide::pow(10.0, std::abs(static_cast<double>(call.integer(1))));
  return {call.integer(1) < 0 ? x.div(scale).round_().mul_(scale)
                              : x.mul(scale).round_().div_(scale)};
}

Results multivariate_lgamma(const Call& call) {
  const Tensor& given = call.tensor(0);
  const int64_t p = call.integer(1);
  need(given.scalar_type() != at::kBool && p >= 1 && p <= INT32_MAX);
  const at::ScalarType type =
      given.is_floating_point() ? given.scalar_type() : c10::get_default_dtype_as_scalartype();
  const Tensor x = widened(given.to(type));
  const Tensor shifts = count_up(x, p).to(x.scalar_type()).mul_(-0.5);
  const double constant = static_cast<double>(p * (p - 1)) * spec::log(spec::kPi) / 4;
  return {x.unsqueeze(-1).add(shifts).lgamma_().sum(-1).add_(constant).to(type)};
}

Results next_after(const Call& call) {
  const Tensor result = compute(Function::nextafter, {call.tensor(0), call.tensor(1)});
  need(!is_16_bit(result.scalar_type()));
  return {result};
}

Results split_exponent(const Call& call) {
  const Tensor& x = call.floating(0);
  return {compute(Function::mantissa_of, {x}), compute(Function::exponent_of, {x}).to(at::kInt)};
}

}  // namespace

void add_special_functions(Table& table) {
  table.define_any("i0 special_modified_bessel_i0", bessel_of_order(Function::bessel_i, 0));
  table.define_any("special_i1 special_modified_bessel_i1", bessel_of_order(Function::bessel_i, 1));
  table.define_any("special_i0e", bessel_of_order(Function::scaled_bessel_i, 0));
  table.define_any("special_i1e", bessel_of_order(Function::scaled_bessel_i, 1));
  table.define_any("polygamma", polygamma_with(1, 0));
  table.define_any("polygamma_", polygamma_with(0, 1));
  table.define_any("mvlgamma", multivariate_lgamma);
  table.define_any("nextafter", next_after);
  table.define_floating("round.decimals", round_to_decimals);
  table.define_floating("frexp.Tensor", split_exponent);
}

}  // namespace samebits::bridge
