// PyTorch's own fused CPU attention op. `vmap` reaches it past our rewrite of attention.
#include "torch/support/floating.h"
#include "torch/ops/key_mask.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

struct Scores {
  // The call has q, k and v from `first` on, and ends with dropout, causal, mask and scale.
  Scores(const Call& call, int first)
      : q(call.floating(first)), k(call.floating(first + 1)), v(call.floating(first + 2)) {
    const int options = call.size() - 4;
    need(q.dim() == 4 && k.dim() == 4 && k.sizes() == v.sizes() && k.numel() > 0 &&
         call.real(options) == 0);
    need(q.size(0) == k.size(0) && q.size(3) == k.size(3) && q.size(1) % k.size(1) == 0);
    const int64_t group = q.size(1) / k.size(1);
    k = k.repeat_interleave(group, 1);
    v = v.repeat_interleave(group, 1);
    scale = call.is_none(options + 3) ? 1 / std::sqrt(static_cast<double>(q.size(3)))
                                      : call.real(options + 3);
    const Tensor bias = call.is_none(options + 2) ? Tensor() : call.tensor(options + 2);
    need(!bias.defined() ||
         (bias.is_floating_point() &&
          at::promoteTypes(bias.scalar_type(), q.scalar_type()) == q.scalar_type() &&
          is_expandable(bias, {q.size(0), q.size(1), q.size(2), k.size(2)})));
    mask = KeyMask(q, k, bias, call.flag(options + 1));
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

Results flash_forward(const Call& call) {
  const Scores all(call, 0);
  const Tensor log_sums = all.scores.logsumexp(-1);
  return {all.mask.over_keys(all.weights, all.v), log_sums.masked_fill_(log_sums.eq(-HUGE_VAL), 0)};
}

Results flash_backward(const Call& call) {
  const Scores all(call, 1);
  const Tensor& gradient = call.floating(0);
  need(gradient.sizes() == all.q.sizes());
  const Tensor d_weights = all.mask.cleared(gradient.matmul(all.v.mT()));
  const Tensor d_scores = all.mask.cleared(
      d_weights.sub(d_weights.mul(all.weights).sum(-1, true)).mul_(all.weights).mul_(all.scale));
  const auto over_group = [&](const Tensor& x) {
    return x.unflatten(1, {call.tensor(2).size(1), -1}).sum(2);
  };
  return {all.mask.over_keys(d_scores, all.k),
          over_group(d_scores.mT().matmul(all.mask.used_queries(all.q))),
          over_group(all.weights.mT().matmul(gradient))};
}

}  // namespace

void add_flash_attention(Table& table) {
  const std::string name = "_scaled_dot_product_flash_attention_for_cpu";
  table.define(
      name,
      {.kernel = flash_forward, .takes = Takes::floating, .result_types = {0, kKeepsFloat32}});
  table.define(name + "_backward",
               {.kernel = flash_backward, .takes = Takes::floating, .result_types = {1, 2, 3}});
}

}  // namespace samebits::bridge
