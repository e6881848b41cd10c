// PyTorch's own fused CPU attention op. `vmap` reaches it past our rewrite of attention.
#include "torch/ops/key_mask.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

struct FlashArguments {
  using Fields = FieldTypes<RealTensor, RealTensor, RealTensor, double, bool, OptionalTensor,
                            std::optional<double>>;
  Tensor q;
  Tensor k;
  Tensor v;
  double dropout;
  bool causal;
  Tensor bias;
  std::optional<double> scale;
};

struct Scores {
  explicit Scores(const FlashArguments& given) : q(given.q), k(given.k), v(given.v) {
    decline_unless(given.dropout == 0, "no dropout");
    decline_unless(q.dim() == 4 && k.dim() == 4 && k.sizes() == v.sizes() && k.numel() > 0,
                   "four dimensions, and keys and values of one shape");
    decline_unless(q.size(0) == k.size(0) && q.size(3) == k.size(3) && q.size(1) % k.size(1) == 0,
                   "keys that fit the queries");
    const int64_t group = q.size(1) / k.size(1);
    k = k.repeat_interleave(group, 1);
    v = v.repeat_interleave(group, 1);
    scale = given.scale.value_or(1 / std::sqrt(static_cast<double>(q.size(3))));
    const Tensor& bias = given.bias;
    decline_unless(!bias.defined() ||
                       (bias.is_floating_point() &&
                        at::promoteTypes(bias.scalar_type(), q.scalar_type()) == q.scalar_type() &&
                        is_expandable(bias, {q.size(0), q.size(1), q.size(2), k.size(2)})),
                   "a mask that broadcasts, and that the query's type can hold");
    mask = KeyMask(q, k, bias, given.causal);
    scores = mask.scores(q, k, scale);
    weights = mask.weights(scores);
  }

  Tensor q;
  Tensor k;
  Tensor v;
  double scale;
  KeyMask mask;
  Tensor scores;
  Tensor weights;
};

Results flash_forward(const FlashArguments& given) {
  const Scores all(given);
  const Tensor log_sums = all.scores.logsumexp(-1);
  return {all.mask.over_keys(all.weights, all.v), log_sums.masked_fill_(log_sums.eq(-HUGE_VAL), 0)};
}

Results flash_backward(const RealTensor& gradient, const FlashArguments& given) {
  const Scores all(given);
  check_gradient_shape(gradient, all.q.sizes());
  const Tensor d_weights = all.mask.cleared(gradient.matmul(all.v.mT()));
  const Tensor d_scores = all.mask.cleared(
      d_weights.sub(d_weights.mul(all.weights).sum(-1, true)).mul_(all.weights).mul_(all.scale));
  const auto over_group = [&](const Tensor& x) {
    return x.unflatten(1, {given.k.size(1), -1}).sum(2);
  };
  return {all.mask.over_keys(d_scores, all.k),
          over_group(d_scores.mT().matmul(all.mask.used_queries(all.q))),
          over_group(all.weights.mT().matmul(gradient))};
}

const OpModule kFlashAttentionOps([](OpRegistry& registry) {
  const std::string name = "_scaled_dot_product_flash_attention_for_cpu";
  const std::string given = "query, key, value, dropout_p, is_causal, attn_mask, scale";
  registry.define(
      name + "(" + given + ")",
      {.kernel = flash_forward, .dtypes = DtypeSupport::floating, .result_types = "query float32"});
  registry.define(name + "_backward(grad_out, " + given + "; out, logsumexp)",
                  {.kernel = flash_backward,
                   .dtypes = DtypeSupport::floating,
                   .result_types = "query key value"});
});

}  // namespace
}  // namespace samebits::bridge
