// Attention's steps as PyTorch's ops, such that an excluded key adds nothing to any result or
// gradient, whatever K and V hold. No step needs a value on the host, so torch.func and CUDA graphs
// can follow them.
#pragma once

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/_safe_softmax.h>

#include "spec/scalar.h"
#include "torch/support/call.h"
#include "torch/support/thread_mode.h"

namespace samebits::bridge {

// Tensors are [sample, head, position, feature], and all have the same heads.
class KeyMask {
 public:
  KeyMask() = default;
  // The bias is optional.
  KeyMask(const Tensor& q, const Tensor& k, Tensor bias, bool causal) : bias_(std::move(bias)) {
    if (bias_.defined()) excluded_ = bias_.detach().eq(-kInfinity);
    if (!causal) return;
    const Tensor later = q.new_ones({q.size(2), k.size(2)}, at::kBool).triu(1);
    excluded_ = excluded_.defined() ? excluded_.logical_or(later) : later;
  }

  Tensor scores(const Tensor& q, const Tensor& k, double scale) const {
    if (!excluded_.defined()) return q.matmul(k.mT()).mul(scale);
    const Tensor finite = finite_elements(k);
    // The keys' step comes first. That orders the sum of gradients where q and k are one tensor.
    const Tensor keys = k.where(finite, 0).mT();
    Tensor scores = used_queries(q).matmul(keys).mul(scale);
    if (!is_known_to_hold(finite)) {
      scores = scores.add(non_finite_terms(q.detach().mul(scale), k.mT(), finite.mT()));
    }
    return (bias_.defined() ? scores.add(bias_) : scores).masked_fill(excluded_, -kInfinity);
  }

  Tensor weights(const Tensor& scores) const { return cleared(at::_safe_softmax(scores, -1)); }

  // weights @ values. A NaN or an infinity reaches only the queries that include such a key.
  Tensor over_keys(const Tensor& weights, const Tensor& values) const {
    if (!excluded_.defined()) return weights.matmul(values);
    const Tensor finite = finite_elements(values);
    Tensor sums = weights.matmul(values.where(finite, 0));
    if (is_known_to_hold(finite)) return sums;
    const Tensor spared = excluded_.logical_or(finite.all(-1).unsqueeze(-2)).all(-1, true);
    return sums.add(non_finite_terms(weights, values, finite).masked_fill(spared, 0));
  }

  // Zeroes the excluded elements of a [query, key] tensor.
  Tensor cleared(const Tensor& pairs) const {
    return excluded_.defined() ? pairs.masked_fill(excluded_, 0) : pairs;
  }

  // Zeroes each query that has no keys.
  Tensor used_queries(const Tensor& q) const {
    return bias_.defined() ? q.masked_fill(excluded_.all(-1, true), 0) : q;
  }

 private:
  static Tensor finite_elements(const Tensor& x) { return x.detach().abs().lt(kInfinity); }

  // Only to skip steps that would add zeros. A trace or a recording must have them all, and a GPU
  // would wait.
  static bool is_known_to_hold(const Tensor& conditions) {
    return conditions.is_cpu() && !at::isTensorSubclassLike(conditions) &&
           !c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Tracer) && !ops_are_watched &&
           conditions.all().item<bool>();
  }

  // What b's NaNs and infinities add to a @ b, without a gradient. Only a's signs matter, so
  // float32 will do.
  static Tensor non_finite_terms(const Tensor& a, const Tensor& b, const Tensor& finite) {
    const Tensor signs = a.detach().sign().nan_to_num().to(at::kFloat);
    return signs.matmul(b.detach().masked_fill(finite, 0).to(at::kFloat)).to(a.scalar_type());
  }

  Tensor bias_;
  Tensor excluded_;
};

}  // namespace samebits::bridge
