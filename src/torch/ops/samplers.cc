// The samplers that torch.distributions needs, and RReLU. Each call draws one key.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/searchsorted.h>

#include <cfloat>

#include "torch/gpu/generators.h"
#include "torch/ops/draws.h"
#include "torch/support/op_registry.h"
#include "torch/support/pointwise.h"

namespace samebits::bridge {
namespace {

// In float64, whatever the parameters' type.
Tensor sample_with(const OptionalGenerator& generator, Sampler sampler, const Tensor& first,
                   const Tensor& second = {}) {
  const Tensor a = widened(first).to(at::kDouble).contiguous();
  const Tensor b = second.defined() ? second.to(at::kDouble).contiguous() : second;
  Tensor values = allocate(a, a.sizes());
  composite::sample(device(), {sampler, draw_key(generator), values.numel(),
                               out<double>(values).data, in<double>(a).data, in<double>(b).data});
  return values;
}

// A type's smallest normal number, and its largest below 1.
std::pair<double, double> open_unit_interval(at::ScalarType type) {
  switch (type) {
    case at::kDouble: return {DBL_MIN, 1 - 0x1p-53};
    case at::kHalf: return {0x1p-14, 1 - 0x1p-11};
    case at::kBFloat16: return {FLT_MIN, 1 - 0x1p-8};
    default: return {FLT_MIN, 1 - 0x1p-24};
  }
}

Results gamma_samples(const Tensor& shapes, const OptionalGenerator& generator) {
  const at::ScalarType type = shapes.scalar_type();
  const Tensor values = sample_with(generator, Sampler::gamma, shapes);
  return {values.clamp_min_(open_unit_interval(type).first).to(type)};
}

Results dirichlet_samples(const Tensor& concentrations, const OptionalGenerator& generator) {
  const at::ScalarType type = concentrations.scalar_type();
  const auto [low, high] = open_unit_interval(type);
  const Tensor values = sample_with(generator, Sampler::gamma, concentrations).clamp_min_(DBL_MIN);
  return {values.div_(values.sum(-1, true)).clamp_(low, high).to(type)};
}

Results poisson_samples(const RealTensor& rates, const OptionalGenerator& generator) {
  check_all(rates.ge(0), "poisson expects rates that are not negative");
  return {sample_with(generator, Sampler::poisson, rates).to(rates.scalar_type())};
}

Results binomial_samples(const RealTensor& trials, const RealTensor& probabilities,
                         const OptionalGenerator& generator) {
  decline_unless(is_expandable(probabilities, trials.sizes()),
                 "probabilities that broadcast to the counts");
  const Tensor p = probabilities.expand(trials.sizes());
  return {sample_with(generator, Sampler::binomial, trials, p).to(trials.scalar_type())};
}

// The work is in float64, where a category of weight zero can never be drawn.
Results multinomial_samples(const Call& call, const RealTensor& self, int64_t count,
                            bool replacement, const OptionalGenerator& generator) {
  const Tensor weights = self.to(at::kDouble);
  decline_unless((weights.dim() == 1 || weights.dim() == 2) && count > 0,
                 "one or two dimensions, and at least one sample");
  decline_unless(!call.destination().defined() || call.destination().scalar_type() == at::kLong,
                 "an int64 destination");
  const int64_t categories = weights.size(-1);
  decline_unless(categories > 0 && categories <= (1 << 24), "between 1 and 2^24 categories");
  decline_unless(replacement || count <= categories, "replacement, or enough categories");
  const Tensor running = weights.cumsum(-1);
  const Tensor total = running.narrow(-1, categories - 1, 1);
  check_all(weights.ge(0).logical_and_(total.gt(0).logical_and_(total.lt(HUGE_VAL))),
            "multinomial expects finite weights that are not negative, with a positive sum");
  if (!replacement && count > 1) {
    const Tensor waits =
        draw_like(weights, weights.sizes(), Distribution::uniform, draw_key(generator))
            .log_()
            .neg_();
    return {std::get<1>(weights.div(waits).topk(count))};
  }
  Sizes sizes(weights.sizes());
  sizes.back() = count;
  const Tensor units = draw_like(weights, sizes, Distribution::uniform, draw_key(generator));
  return {at::searchsorted(running.div(total), units)};
}

Results random_leaky_relu(const RealTensor& x, const RealTensor& noise, double low, double high,
                          bool training, const OptionalGenerator& generator) {
  decline_unless(low <= high && noise.sizes() == x.sizes(),
                 "ascending bounds, and noise of the input's shape");
  if (!training) return {at::leaky_relu(x, (low + high) / 2)};
  const Tensor units = draw_like(x, x.sizes(), Distribution::uniform, draw_key(generator));
  const Tensor slopes = compute(Function::uniform_between, {units, low, high}).where(x.le(0), 1);
  return {x.mul(noise.copy_(slopes))};
}

const OpModule kSamplerOps([](OpRegistry& registry) {
  registry.define("_standard_gamma(self, generator)", gamma_samples);
  registry.define("_sample_dirichlet(self, generator)", dirichlet_samples);
  registry.define_floating("poisson(self, generator)", poisson_samples);
  registry.define_floating("binomial(count, prob, generator)", binomial_samples);
  registry.define_floating("multinomial(self, num_samples, replacement, generator)",
                           multinomial_samples);
  registry.define(
      "rrelu_with_noise(self, noise, lower, upper, training, generator)",
      {.kernel = random_leaky_relu, .dtypes = DtypeSupport::floating, .updates = "noise"});
});

}  // namespace
}  // namespace samebits::bridge
