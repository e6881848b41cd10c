// Random fills and dropout. Each call draws one key, once its arguments are known to be good.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/native_dropout.h>

#include <cfloat>
#include <numbers>

#include "torch/support/floating.h"
#include "torch/ops/draws.h"
#include "torch/support/pointwise.h"
#include "torch/session/random_stream.h"
#include "torch/support/op_registry.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

// The generator is the last argument of every sampler.
RandomKey key_for(const Call& call) { return draw_key(call.generator(call.size() - 1)); }

// Standard values for the call's first argument, in its own memory where that is contiguous.
Tensor draw_for_self(const Call& call, Distribution distribution) {
  const Tensor& self = call.floating(0);
  need(at::has_internal_overlap(self) != at::MemOverlap::Yes);
  const bool in_place = call.form() == Form::in_place && self.is_contiguous();
  Tensor values = in_place ? self : allocate(self, self.sizes());
  fill_random(values, distribution, key_for(call));
  return values;
}

Results uniform_fill(const Call& call) {
  const Tensor& self = call.tensor(0);
  const double from = call.real(1);
  const double to = call.real(2);
  need(from <= to && to - from <= (self.scalar_type() == at::kDouble ? DBL_MAX : FLT_MAX));
  if (!is_16_bit(self.scalar_type())) {
    const Tensor values = draw_for_self(call, Distribution::uniform);
    return {compute(Function::uniform_between, {values, from, to}, values)};
  }
  need(at::has_internal_overlap(self) != at::MemOverlap::Yes);
  need(self.scalar_type() != at::kHalf || std::max({-from, to, to - from}) <= 65504);
  const Tensor units = draw_like(self, self.sizes(), Distribution::uniform, key_for(call));
  const Tensor values =
      compute(Function::uniform_between, {units, from, to}, allocate(self, self.sizes()));
  // Rounding to 16 bits can reach the upper end again.
  return {values.masked_fill_(values.ge(to), from)};
}

Results normal_fill(const Call& call) {
  const double mean = call.real(1);
  need(call.real(2) >= 0);
  const Tensor values = draw_for_self(call, Distribution::normal);
  return {compute(Function::add_scaled, {mean, values, call.real(2)}, values)};
}

Results log_normal_fill(const Call& call) {
  need(call.real(2) > 0);
  return {normal_fill(call)[0].exp_()};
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
Results exponential_fill(const Call& call) {
  const Tensor& self = call.tensor(0);
  const at::ScalarType type = self.scalar_type();
  const double rate = call.real(1);
  need(rate > 0 && at::has_internal_overlap(self) != at::MemOverlap::Yes);
  const Tensor units = is_16_bit(type)
                           ? draw_like(self, self.sizes(), Distribution::uniform, key_for(call))
                           : draw_for_self(call, Distribution::uniform);
  // A float32 u of 0 stands for the middle of its step. A float64 one is never 0.
  const double least = std::max(type == at::kDouble ? 0 : 0x1p-25 / rate, smallest_positive(type));
  const Tensor values = exponential_of(units, rate);
  if (std::isfinite(rate)) compute(Function::threshold, {values, least, least}, values);
  return {values.to(type)};
}

Results geometric_fill(const Call& call) {
  need(call.real(1) > 0 && call.real(1) < 1);
  const double rate = with_real_type(call.floating(0), [&]<class T>(T) -> double {
    return -spec::log1p(static_cast<T>(-call.real(1)));
  });
  return {exponential_of(draw_for_self(call, Distribution::uniform), rate).floor_().add_(1)};
}

Results cauchy_fill(const Call& call) {
  const double median = call.real(1);
  need(call.real(2) > 0);
  const Tensor values =
      draw_for_self(call, Distribution::uniform).sub_(0.5).mul_(std::numbers::pi).tan_();
  return {compute(Function::add_scaled, {median, values, call.real(2)}, values)};
}

// The mean, the deviation or both are tensors.
Results normal_around(const Call& call) {
  const auto argument = [&](int i) {
    return call.is_tensor(i) ? Argument(widened(call.tensor(i))) : call.real(i);
  };
  const Argument mean = argument(0);
  const Argument deviation = argument(1);
  need(call.is_tensor(1) || call.real(1) >= 0);
  if (call.is_tensor(1)) need_all(deviation.tensor.ge(0), "normal expects std >= 0");
  const Tensor& first = call.is_tensor(0) ? mean.tensor : deviation.tensor;
  const Tensor& second = call.is_tensor(1) ? deviation.tensor : first;
  const Sizes sizes = at::infer_size_dimvector(first.sizes(), second.sizes());
  const Tensor standard = draw_like(first, sizes, Distribution::normal, key_for(call));
  const Tensor values = compute(Function::add_scaled, {mean, standard, deviation});
  return {values.to(call.tensor(call.is_tensor(0) ? 0 : 1).scalar_type())};
}

// The step between float32 uniform values. Alone, `u < p` would make any smaller p this likely.
constexpr double kUniformStep = 0x1p-24;

// Keeps a hit with the probability p / step, by the same key's float64 draw.
void thin_rare_hits(const Tensor& hits, const Argument& p, RandomKey key) {
  const Tensor units = draw(hits, hits.sizes(), at::kDouble, Distribution::uniform, key);
  hits.logical_and_(pointwise(Function::less, Promotion::predicate, {units.mul_(kUniformStep), p}));
}

Results bernoulli_of(const Call& call, const Tensor& probabilities, const Tensor& like) {
  need(probabilities.is_floating_point() && is_expandable(probabilities, like.sizes()));
  need_all(probabilities.clamp(0, 1).eq(probabilities), "bernoulli expects 0 <= p <= 1");
  const Tensor destination = call.destination();
  const RandomKey key = key_for(call);
  const Tensor units = draw(like, like.sizes(), at::kFloat, Distribution::uniform, key);
  const Tensor hits = units.lt(probabilities.to(like.device(), at::kFloat));
  // For a narrower p, PyTorch's draws have 24 bits too. Only the CPU can look without a wait.
  if (probabilities.scalar_type() == at::kDouble &&
      (!units.is_cpu() || units.eq(0).any().item<bool>())) {
    thin_rare_hits(hits, probabilities.to(like.device()), key);
  }
  return {hits.to((destination.defined() ? destination : like).scalar_type())};
}

Results bernoulli_fill(const Call& call) {
  const Tensor& self = call.tensor(0);
  if (call.is_tensor(1)) return bernoulli_of(call, call.tensor(1), self);
  need(call.real(1) >= 0 && call.real(1) <= 1);
  type_of(self.scalar_type());
  const double p = call.real(1);
  const RandomKey key = key_for(call);
  const Tensor hits = draw(self, self.sizes(), at::kBool, Distribution::bernoulli, key, p);
  if (p > 0 && p < kUniformStep) thin_rare_hits(hits, p, key);
  return {hits.to(self.scalar_type())};
}

double dropout_scale(double drop) { return drop == 1 ? 0 : 1 / (1 - drop); }

Results native_dropout(const Call& call) {
  const Tensor& x = call.tensor(0);
  const double drop = call.real(1);
  need(x.is_floating_point() && drop >= 0 && drop <= 1);
  type_of(x.scalar_type());
  if (!call.is_none(2) && !call.flag(2)) return {x.clone(), x.new_ones(x.sizes(), at::kBool)};
  const Tensor mask = draw(x, x.sizes(), at::kBool, Distribution::bernoulli, draw_key(), 1 - drop);
  return {compute(Function::multiply_twice, {x, mask, dropout_scale(drop)}), mask};
}

// PyTorch takes the fused op only on a GPU, and its other path rounds the scale differently.
Results dropout(const Call& call) {
  const Tensor& x = call.tensor(0);
  const double drop = call.real(1);
  if (drop == 0 || (drop > 0 && drop <= 1 && !call.flag(2))) return {x};
  need(drop > 0 && drop < 1 && x.numel() > 0 && x.is_floating_point());
  const Tensor result = std::get<0>(at::native_dropout(x, drop, true));
  return {call.form() == Form::in_place ? x.copy_(result) : result};
}

}  // namespace

void add_random(Table& table) {
  table.define("uniform_", uniform_fill, Takes::any);
  table.define_floating("normal_", normal_fill);
  table.define_floating("log_normal_", log_normal_fill);
  table.define_any("exponential_", exponential_fill);
  table.define_floating("geometric_", geometric_fill);
  table.define_floating("cauchy_", cauchy_fill);
  table.define_any("normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor", normal_around);
  table.define("bernoulli_.float bernoulli_.Tensor", bernoulli_fill, Takes::any);
  table.define(
      "bernoulli",
      [](const Call& call) { return bernoulli_of(call, call.tensor(0), call.tensor(0)); },
      Takes::any);
  table.define("native_dropout", native_dropout, Takes::any);
  table.define(
      "native_dropout_backward",
      [](const Call& call) -> Results {
        return {compute(Function::multiply_twice, {call.tensor(0), call.tensor(1), call.real(2)})};
      },
      Takes::any);
  table.rewrite("dropout", dropout);
}

}  // namespace samebits::bridge
