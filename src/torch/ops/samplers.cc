// The samplers that torch.distributions needs, and RReLU. Each call draws one key.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/searchsorted.h>

#include <cfloat>

#include "torch/ops/draws.h"
#include "torch/support/pointwise.h"
#include "torch/session/random_stream.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

RandomKey sampler_key(const Call& call) { return draw_key(call.generator(call.size() - 1)); }

// In float64, whatever the parameters' type.
Tensor sample_with(const Call& call, Sampler sampler, const Tensor& first,
                   const Tensor& second = {}) {
  const Tensor a = widened(first).to(at::kDouble).contiguous();
  const Tensor b = second.defined() ? second.to(at::kDouble).contiguous() : second;
  Tensor values = allocate(a, a.sizes());
  for_each(device(), values.numel(), 512,
           Samples{sampler, sampler_key(call), out<double>(values).data, in<double>(a).data,
                   in<double>(b).data});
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

Results gamma_samples(const Call& call) {
  const at::ScalarType type = call.tensor(0).scalar_type();
  const Tensor values = sample_with(call, Sampler::gamma, call.tensor(0));
  return {values.clamp_min_(open_unit_interval(type).first).to(type)};
}

Results dirichlet_samples(const Call& call) {
  const at::ScalarType type = call.tensor(0).scalar_type();
  const auto [low, high] = open_unit_interval(type);
  const Tensor values = sample_with(call, Sampler::gamma, call.tensor(0)).clamp_min_(DBL_MIN);
  return {values.div_(values.sum(-1, true)).clamp_(low, high).to(type)};
}

Results poisson_samples(const Call& call) {
  const Tensor& rates = call.floating(0);
  need_all(rates.ge(0), "poisson expects rates that are not negative");
  return {sample_with(call, Sampler::poisson, rates).to(rates.scalar_type())};
}

Results binomial_samples(const Call& call) {
  const Tensor& trials = call.floating(0);
  need(is_expandable(call.floating(1), trials.sizes()));
  const Tensor p = call.floating(1).expand(trials.sizes());
  return {sample_with(call, Sampler::binomial, trials, p).to(trials.scalar_type())};
}

// The work is in float64, where a category of weight zero can never be drawn.
Results multinomial_samples(const Call& call) {
  const Tensor weights = call.floating(0).to(at::kDouble);
  const int64_t count = call.integer(1);
  need((weights.dim() == 1 || weights.dim() == 2) && count > 0);
  need(!call.destination().defined() || call.destination().scalar_type() == at::kLong);
  const int64_t categories = weights.size(-1);
  need(categories > 0 && categories <= (1 << 24) && (call.flag(2) || count <= categories));
  const Tensor running = weights.cumsum(-1);
  const Tensor total = running.narrow(-1, categories - 1, 1);
  need_all(weights.ge(0).logical_and_(total.gt(0).logical_and_(total.lt(HUGE_VAL))),
           "multinomial expects finite weights that are not negative, with a positive sum");
  if (!call.flag(2) && count > 1) {
    const Tensor waits =
        draw_like(weights, weights.sizes(), Distribution::uniform, sampler_key(call)).log_().neg_();
    return {std::get<1>(weights.div(waits).topk(count))};
  }
  Sizes sizes(weights.sizes());
  sizes.back() = count;
  const Tensor units = draw_like(weights, sizes, Distribution::uniform, sampler_key(call));
  return {at::searchsorted(running.div(total), units)};
}

Results random_leaky_relu(const Call& call) {
  const Tensor& x = call.floating(0);
  const double low = call.real(2);
  const double high = call.real(3);
  need(low <= high && call.floating(1).sizes() == x.sizes());
  if (!call.flag(4)) return {at::leaky_relu(x, (low + high) / 2)};
  const Tensor units = draw_like(x, x.sizes(), Distribution::uniform, sampler_key(call));
  const Tensor slopes = compute(Function::uniform_between, {units, low, high}).where(x.le(0), 1);
  return {x.mul(call.floating(1).copy_(slopes))};
}

}  // namespace

void add_samplers(Table& table) {
  table.define_any("_standard_gamma", gamma_samples);
  table.define_any("_sample_dirichlet", dirichlet_samples);
  table.define_floating("poisson", poisson_samples);
  table.define_floating("binomial", binomial_samples);
  table.define_floating("multinomial", multinomial_samples);
  table.define("rrelu_with_noise",
               {.kernel = random_leaky_relu, .takes = Takes::floating, .updates = {1}});
}

}  // namespace samebits::bridge
