// Rare pointwise ops whose arguments are not simply their function's.
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/pointwise.h"

namespace samebits::bridge {
namespace {

Kernel bessel_of_order(Function function, double order) {
  return [=](const Call& call, const Tensor& x) {
    return pointwise(function, Promotion::floating, {x, order}, call.destination());
  };
}

void define_polynomial(OpRegistry& registry, const std::string& name, Polynomial family) {
  const std::string op = "special_" + name;
  registry.define(c10::str(op, " ", op, ".x_scalar ", op, ".n_scalar(x, n)"),
                  [=](const Call& call, const Argument& x, const Argument& degree) {
                    return pointwise(Function::orthogonal_polynomial, Promotion::floating,
                                     {x, degree, static_cast<double>(family)}, call.destination());
                  });
}

Tensor polygamma_of_order(const Call& call, const Tensor& x, int64_t order) {
  decline_unless(order >= 0, "an order that is not negative");
  return pointwise(Function::polygamma, Promotion::floating, {x, static_cast<double>(order)},
                   call.destination());
}

Results round_to_decimals(const RealTensor& x, int64_t decimals) {
  const double scale = spec::wide::pow(10.0, std::abs(static_cast<double>(decimals)));
  return {decimals < 0 ? x.div(scale).round_().mul_(scale) : x.mul(scale).round_().div_(scale)};
}

Results multivariate_lgamma(const Tensor& given, int64_t p) {
  decline_type_unless(given.scalar_type() != at::kBool, at::kBool);
  decline_unless(p >= 1 && p <= INT32_MAX, "p of at least 1");
  const at::ScalarType type =
      given.is_floating_point() ? given.scalar_type() : c10::get_default_dtype_as_scalartype();
  const Tensor x = widened(given.to(type));
  const Tensor shifts = count_up(x, p).to(x.scalar_type()).mul_(-0.5);
  const double constant = static_cast<double>(p * (p - 1)) * spec::log(spec::kPi) / 4;
  return {x.unsqueeze(-1).add(shifts).lgamma_().sum(-1).add_(constant).to(type)};
}

Results next_after(const Tensor& x, const Tensor& toward) {
  const Tensor result = compute(Function::nextafter, {x, toward});
  decline_type_unless(!is_16_bit(result.scalar_type()), result.scalar_type());
  return {result};
}

Results split_exponent(const RealTensor& x) {
  return {compute(Function::mantissa_of, {x}), compute(Function::exponent_of, {x}).to(at::kInt)};
}

const OpModule kSpecialFunctionOps([](OpRegistry& registry) {
  registry.define("i0 special_modified_bessel_i0(self)", bessel_of_order(Function::bessel_i, 0));
  registry.define("special_i1 special_modified_bessel_i1(self)",
                  bessel_of_order(Function::bessel_i, 1));
  registry.define("special_i0e(self)", bessel_of_order(Function::scaled_bessel_i, 0));
  registry.define("special_i1e(self)", bessel_of_order(Function::scaled_bessel_i, 1));
  for (const int order : {0, 1}) {
    const std::string rest = std::to_string(order) + "(self|x)";
    registry.define("special_bessel_j" + rest, bessel_of_order(Function::bessel_j, order));
    registry.define("special_bessel_y" + rest, bessel_of_order(Function::bessel_y, order));
    registry.define("special_modified_bessel_k" + rest, bessel_of_order(Function::bessel_k, order));
    registry.define("special_scaled_modified_bessel_k" + rest,
                    bessel_of_order(Function::scaled_bessel_k, order));
  }
  for (int kind = 0; kind < 4; ++kind) {
    const std::string name = std::string("chebyshev_polynomial_") + "tuvw"[kind];
    define_polynomial(registry, name, static_cast<Polynomial>(kind));
    define_polynomial(registry, "shifted_" + name, static_cast<Polynomial>(kind + 4));
  }
  define_polynomial(registry, "legendre_polynomial_p", Polynomial::legendre);
  define_polynomial(registry, "laguerre_polynomial_l", Polynomial::laguerre);
  define_polynomial(registry, "hermite_polynomial_h", Polynomial::hermite_h);
  define_polynomial(registry, "hermite_polynomial_he", Polynomial::hermite_he);
  registry.define("polygamma polygamma_(self, n)", polygamma_of_order);
  registry.define("mvlgamma(self, p)", multivariate_lgamma);
  registry.define("nextafter(self, other)", next_after);
  registry.define_floating("round.decimals(self, decimals)", round_to_decimals);
  registry.define_floating("frexp.Tensor(self)", split_exponent);
});

}  // namespace
}  // namespace samebits::bridge
