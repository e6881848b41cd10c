// Losses that PyTorch composes in expressions whose operands C++ may evaluate in either order.
// Autograd sums in the reverse of that order, so here it is spelled out, as x86-64 has it.
#include <numbers>

#include "torch/ops/losses.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

Results kl_divergence(const Tensor& x, const Tensor& target, LossReduction reduction,
                      bool log_target) {
  decline_unless(x.is_floating_point() && target.is_floating_point(), "real floating types");
  if (log_target) {
    const Tensor gap = target.sub(x);
    return {reduced(target.exp().mul(gap), reduction)};
  }
  const Tensor cross = target.mul(x);
  return {reduced(target.xlogy(target).sub(cross), reduction)};
}

// For the logarithm of n!
Tensor stirling_term(const Tensor& n) {
  const Tensor correction = n.mul(2 * std::numbers::pi).log().mul(0.5);
  const Tensor log_n = n.log();
  return n.mul(log_n).sub(n).add(correction);
}

Results poisson_loss(const Tensor& x, const Tensor& target, bool log_input, bool full, double eps,
                     LossReduction reduction) {
  const Tensor log_rate = log_input ? x : x.add(eps).log();
  const Tensor weighted = target.mul(log_rate);
  const Tensor losses = (log_input ? x.exp() : x).sub(weighted);
  if (full) {
    const Tensor term = stirling_term(target);
    losses.add_(term.masked_fill(target.le(1), 0));
  }
  return {reduced(losses, reduction)};
}

const OpModule kComposedLossOps([](OpRegistry& registry) {
  registry.rewrite("kl_div(self, target, reduction, log_target)", kl_divergence);
  registry.rewrite("poisson_nll_loss(input, target, log_input, full, eps, reduction)",
                   poisson_loss);
});

}  // namespace
}  // namespace samebits::bridge
