// Random fills and dropout. Each call draws one key, once its arguments are known to be good.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/native_dropout.h>

#include <cfloat>
#include <numbers>

#include "torch/gpu/generators.h"
#include "torch/ops/draws.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/pointwise.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

// How finely a uniform value is drawn. Numerics 2 takes float64's wherever a rare event can matter.
enum class Resolution : std::uint8_t { of_result, float64 };

// Standard values for `self`, in its own memory where that is contiguous and fine enough.
Tensor draw_for_self(const Call& call, const Tensor& self, Distribution distribution,
                     const OptionalGenerator& generator,
                     Resolution resolution = Resolution::of_result) {
  checked_real(call, self);
  decline_if_expanded(self);
  if (resolution == Resolution::float64) {
    return draw(self, self.sizes(), at::kDouble, distribution, draw_key(generator));
  }
  const bool in_place = call.form() == Form::in_place && self.is_contiguous();
  Tensor values = in_place ? self : allocate(self, self.sizes());
  fill_random(values, distribution, draw_key(generator));
  return values;
}

Results uniform_fill(const Call& call, const Tensor& self, double from, double to,
                     const OptionalGenerator& generator) {
  decline_unless(from <= to && to - from <= (self.scalar_type() == at::kDouble ? DBL_MAX : FLT_MAX),
                 "ascending bounds that the type can span");
  if (!is_16_bit(self.scalar_type())) {
    const Tensor values = draw_for_self(call, self, Distribution::uniform, generator);
    return {compute(Function::uniform_between, {values, from, to}, values)};
  }
  decline_if_expanded(self);
  decline_unless(self.scalar_type() != at::kHalf || std::max({-from, to, to - from}) <= 65504,
                 "bounds that float16 can span");
  const Tensor units = draw_like(self, self.sizes(), Distribution::uniform, draw_key(generator));
  const Tensor values =
      compute(Function::uniform_between, {units, from, to}, allocate(self, self.sizes()));
  // Rounding to 16 bits can reach the upper end again.
  return {values.masked_fill_(values.ge(to), from)};
}

template <Resolution kResolution>
Results normal_fill(const Call& call, const Tensor& self, double mean, double deviation,
                    const OptionalGenerator& generator) {
  decline_unless(deviation >= 0, "a deviation that is not negative");
  const Tensor values = draw_for_self(call, self, Distribution::normal, generator, kResolution);
  return {compute(Function::add_scaled, {mean, values, deviation}, values)};
}

template <Resolution kResolution>
Results log_normal_fill(const Call& call, const Tensor& self, double mean, double deviation,
                        const OptionalGenerator& generator) {
  decline_unless(deviation > 0, "a positive deviation");
  const Tensor normal = normal_fill<kResolution>(call, self, mean, deviation, generator)[0];
  return {normal.exp_().to(self.scalar_type())};
}

// -log(1 - u) / rate, which is finite.
Tensor exponential_of(const Tensor& units, double rate) {
  return units.neg_().log1p_().div_(-rate);
}

double smallest_positive(at::ScalarType type) {
  switch (type) {
    case at::kDouble: return 0x1p-1074;
    case at::kHalf: return 0x1p-24;
    case at::kBFloat16: return 0x1p-133;
    default: return 0x1p-149;
  }
}

// Callers take its logarithm or divide by it, so no draw is 0 unless the rate is infinite.
template <Resolution kResolution>
Results exponential_fill(const Call& call, const Tensor& self, double rate,
                         const OptionalGenerator& generator) {
  const at::ScalarType type = self.scalar_type();
  decline_unless(rate > 0, "a positive rate");
  decline_if_expanded(self);
  const at::ScalarType drawn =
      kResolution == Resolution::float64 ? at::kDouble : compute_type(type);
  const Tensor units =
      is_16_bit(type) ? draw(self, self.sizes(), drawn, Distribution::uniform, draw_key(generator))
                      : draw_for_self(call, self, Distribution::uniform, generator, kResolution);
  // A float32 u of 0 stands for the middle of its step. A float64 one is never 0.
  const double least = std::max(drawn == at::kDouble ? 0 : 0x1p-25 / rate, smallest_positive(type));
  const Tensor values = exponential_of(units, rate);
  if (std::isfinite(rate)) compute(Function::threshold, {values, least, least}, values);
  return {values.to(type)};
}

template <Resolution kResolution>
Results geometric_fill(const Call& call, const Tensor& self, double p,
                       const OptionalGenerator& generator) {
  decline_unless(p > 0 && p < 1, "a probability strictly between 0 and 1");
  const Tensor units = draw_for_self(call, self, Distribution::uniform, generator, kResolution);
  const double rate =
      with_real_type(units, [&]<class T>(T) -> double { return -spec::log1p(static_cast<T>(-p)); });
  return {exponential_of(units, rate).floor_().add_(1).to(self.scalar_type())};
}

template <Resolution kResolution>
Results cauchy_fill(const Call& call, const Tensor& self, double median, double sigma,
                    const OptionalGenerator& generator) {
  decline_unless(sigma > 0, "a positive sigma");
  const Tensor values = draw_for_self(call, self, Distribution::uniform, generator, kResolution)
                            .sub_(0.5)
                            .mul_(std::numbers::pi)
                            .tan_();
  return {compute(Function::add_scaled, {median, values, sigma}, values).to(self.scalar_type())};
}

// The mean, the deviation or both are tensors.
Results normal_around(const TensorOrReal& given_mean, const TensorOrReal& given_deviation,
                      const OptionalGenerator& generator) {
  const auto argument = [](const TensorOrReal& given) {
    return given.tensor.defined() ? Argument(widened(given.tensor)) : given.number;
  };
  const Argument mean = argument(given_mean);
  const Argument deviation = argument(given_deviation);
  decline_unless(given_deviation.number >= 0, "a deviation that is not negative");
  if (deviation.tensor.defined()) check_all(deviation.tensor.ge(0), "normal expects std >= 0");
  const Tensor& first = mean.tensor.defined() ? mean.tensor : deviation.tensor;
  const Tensor& second = deviation.tensor.defined() ? deviation.tensor : first;
  const Sizes sizes = at::infer_size_dimvector(first.sizes(), second.sizes());
  const Tensor standard = draw_like(first, sizes, Distribution::normal, draw_key(generator));
  const Tensor values = compute(Function::add_scaled, {mean, standard, deviation});
  return {values.to((mean.tensor.defined() ? given_mean : given_deviation).tensor.scalar_type())};
}

// The step between float32 uniform values. Alone, `u < p` would make any smaller p this likely.
constexpr double kUniformStep = 0x1p-24;

// Keeps a hit with the probability p / step, by the same key's float64 draw.
void thin_rare_hits(const Tensor& hits, const Argument& p, RandomKey key) {
  const Tensor units = draw(hits, hits.sizes(), at::kDouble, Distribution::uniform, key);
  hits.logical_and_(pointwise(Function::less, Promotion::predicate, {units.mul_(kUniformStep), p}));
}

Tensor fine_hits(const Tensor& like, const Argument& p, RandomKey key) {
  const Tensor units = draw(like, like.sizes(), at::kDouble, Distribution::uniform, key);
  return pointwise(Function::less, Promotion::predicate, {units, p});
}

Tensor coarse_hits(const Tensor& like, const Tensor& probabilities, RandomKey key) {
  const Tensor units = draw(like, like.sizes(), at::kFloat, Distribution::uniform, key);
  Tensor hits = units.lt(probabilities.to(like.device(), at::kFloat));
  // For a narrower p, PyTorch's draws have 24 bits too. Only the CPU can look without a wait.
  if (probabilities.scalar_type() == at::kDouble &&
      (!units.is_cpu() || units.eq(0).any().item<bool>())) {
    thin_rare_hits(hits, probabilities.to(like.device()), key);
  }
  return hits;
}

template <Resolution kResolution>
Results bernoulli_of(const Call& call, const Tensor& probabilities, const Tensor& like,
                     const OptionalGenerator& generator) {
  decline_unless_floating(probabilities);
  decline_unless(is_expandable(probabilities, like.sizes()), "probabilities that broadcast");
  check_all(probabilities.clamp(0, 1).eq(probabilities), "bernoulli expects 0 <= p <= 1");
  const Tensor destination = call.destination();
  const RandomKey key = draw_key(generator);
  const Tensor hits = kResolution == Resolution::float64
                          ? fine_hits(like, probabilities.to(like.device(), at::kDouble), key)
                          : coarse_hits(like, probabilities, key);
  return {hits.to((destination.defined() ? destination : like).scalar_type())};
}

template <Resolution kResolution>
Results bernoulli_draws(const Call& call, const Tensor& self, const OptionalGenerator& generator) {
  return bernoulli_of<kResolution>(call, self, self, generator);
}

template <Resolution kResolution>
Results bernoulli_fill(const Call& call, const Tensor& self, const TensorOrReal& probability,
                       const OptionalGenerator& generator) {
  if (probability.tensor.defined()) {
    return bernoulli_of<kResolution>(call, probability.tensor, self, generator);
  }
  const double p = probability.number;
  decline_unless(p >= 0 && p <= 1, "a probability between 0 and 1");
  decline_unknown_type(self.scalar_type());
  const RandomKey key = draw_key(generator);
  if (kResolution == Resolution::float64) return {fine_hits(self, p, key).to(self.scalar_type())};
  const Tensor hits = draw(self, self.sizes(), at::kBool, Distribution::bernoulli, key, p);
  if (p > 0 && p < kUniformStep) thin_rare_hits(hits, p, key);
  return {hits.to(self.scalar_type())};
}

double dropout_scale(double drop) { return drop == 1 ? 0 : 1 / (1 - drop); }

template <Resolution kResolution>
Results native_dropout(const Tensor& x, double drop, std::optional<bool> train) {
  decline_unless_floating(x);
  decline_unless(drop >= 0 && drop <= 1, "a probability between 0 and 1");
  decline_unknown_type(x.scalar_type());
  if (!train.value_or(true)) return {x.clone(), x.new_ones(x.sizes(), at::kBool)};
  // The usual rates keep the faster draw, which is within 2^-14 of them.
  const bool is_fine = kResolution == Resolution::float64 && std::min(drop, 1 - drop) < 0x1p-10;
  const Tensor mask =
      is_fine ? fine_hits(x, 1 - drop, draw_key())
              : draw(x, x.sizes(), at::kBool, Distribution::bernoulli, draw_key(), 1 - drop);
  return {compute(Function::multiply_twice, {x, mask, dropout_scale(drop)}), mask};
}

// PyTorch takes the fused op only on a GPU, and its other path rounds the scale differently.
Results dropout(const Call& call, const Tensor& x, double drop, bool train) {
  if (drop == 0 || (drop > 0 && drop <= 1 && !train)) return {x};
  decline_unless(drop > 0 && drop < 1 && x.numel() > 0 && x.is_floating_point(),
                 "floating-point values, and a probability strictly between 0 and 1");
  const Tensor result = std::get<0>(at::native_dropout(x, drop, true));
  return {call.form() == Form::in_place ? x.copy_(result) : result};
}

const OpModule kRandomOps([](OpRegistry& registry) {
  registry.define("uniform_(self, from, to, generator)", uniform_fill);
  registry.define_floating("normal_(self, mean, std, generator)",
                           normal_fill<Resolution::of_result>);
  registry.define_floating("log_normal_(self, mean, std, generator)",
                           log_normal_fill<Resolution::of_result>);
  registry.define("exponential_(self, lambd, generator)", exponential_fill<Resolution::of_result>);
  registry.define_floating("geometric_(self, p, generator)", geometric_fill<Resolution::of_result>);
  registry.define_floating("cauchy_(self, median, sigma, generator)",
                           cauchy_fill<Resolution::of_result>);
  registry.define(
      "normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor(mean, std, generator)",
      normal_around);
  registry.define("bernoulli_.float bernoulli_.Tensor(self, p, generator)",
                  bernoulli_fill<Resolution::of_result>);
  registry.define("bernoulli(self, generator)", bernoulli_draws<Resolution::of_result>);
  registry.define("native_dropout(input, p, train)", native_dropout<Resolution::of_result>);
  registry.define("native_dropout_backward(grad_output, mask, scale)",
                  [](const Tensor& gradient, const Tensor& mask, double scale) {
                    return compute(Function::multiply_twice, {gradient, mask, scale});
                  });
  registry.rewrite("dropout(input, p, train)", dropout);

  registry.revise("log_normal_", log_normal_fill<Resolution::float64>);
  registry.revise("exponential_", exponential_fill<Resolution::float64>);
  registry.revise("geometric_", geometric_fill<Resolution::float64>);
  registry.revise("cauchy_", cauchy_fill<Resolution::float64>);
  registry.revise("bernoulli_.float bernoulli_.Tensor", bernoulli_fill<Resolution::float64>);
  registry.revise("bernoulli", bernoulli_draws<Resolution::float64>);
  registry.revise("native_dropout", native_dropout<Resolution::float64>);
});

}  // namespace
}  // namespace samebits::bridge
