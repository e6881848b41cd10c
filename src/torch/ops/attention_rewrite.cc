// PyTorch's scaled_dot_product_attention, rewritten into the ops of attention.cc.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/empty.h>
#include <c10/core/GradMode.h>

#include <cfloat>

#include "torch/gpu/generators.h"
#include "torch/gpu/graphs.h"
#include "torch/gpu/runtime.h"
#include "torch/ops/fused.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

Sizes leading_sizes(const Tensor& tensor) {
  return Sizes(tensor.sizes().slice(0, tensor.dim() - 2));
}

// Broadcasts to [leading..., rows, columns], and merges all but the last leading dimension.
Tensor as_heads(const Tensor& tensor, Sizes leading, int64_t rows, int64_t columns) {
  const int64_t heads = leading.empty() ? 1 : leading.back();
  const int64_t samples =
      leading.empty() ? 1 : c10::multiply_integers(leading.begin(), leading.end() - 1);
  leading.append({rows, columns});
  decline_unless(is_expandable(tensor, leading), "tensors that broadcast");
  const Tensor expanded =
      tensor.sizes() == at::IntArrayRef(leading) ? tensor : tensor.expand(leading);
  return expanded.dim() == 4 ? expanded : expanded.reshape({samples, heads, rows, columns});
}

Tensor as_bias(const Tensor& mask, at::ScalarType type) {
  if (mask.scalar_type() != at::kBool) return mask.to(type);
  return mask.new_full(mask.sizes(), -kInfinity, type).masked_fill(mask, 0);
}

// The number that `draw_key` would give, but through an op, which a recording sees.
int64_t draw_visible_key(at::Device device) {
  const c10::impl::ExcludeDispatchKeyGuard no_modes(c10::python_ks);
  const Tensor key = at::empty({}, at::kLong);
  with_generator_for(device, {}, [&](const auto& generator) {
    key.random_(INT64_MIN, std::optional<int64_t>(), generator);
  });
  return key.item<int64_t>();
}

struct SdpaOptions {
  using Fields = FieldTypes<OptionalTensor, double, bool, std::optional<double>, bool>;
  Tensor mask;
  double dropout;
  bool causal;
  std::optional<double> scale;
  bool grouped;
};

void check_mask_type(const Tensor& mask, const Tensor& q) {
  decline_unless(!mask.defined() || mask.scalar_type() == at::kBool ||
                     mask.scalar_type() == at::kFloat || mask.dtype() == q.dtype(),
                 "a mask of bool, float32 or the query's type");
}

Tensor attend(const Tensor& q, const Tensor& key, const Tensor& value, const SdpaOptions& given,
              std::optional<double> exclusion_limit) {
  const auto& [mask, dropout, causal, given_scale, grouped] = given;
  Tensor k = key;
  Tensor v = value;
  decline_unless(q.dim() >= 2 && k.dim() >= 2 && v.dim() >= 2, "positions and features");
  decline_unless(dropout >= 0 && dropout <= 1, "a probability between 0 and 1");
  check_mask_type(mask, q);
  const int64_t queries = q.size(-2);
  const int64_t keys = k.size(-2);
  decline_unless(k.size(-1) == q.size(-1) && v.size(-2) == keys,
                 "keys and values that fit the queries");

  // Grouped heads count as one for broadcasting, and get their own number back afterwards.
  Sizes k_leading = leading_sizes(k);
  Sizes v_leading = leading_sizes(v);
  if (grouped) {
    decline_unless(q.dim() > 2 && k.dim() > 2 && v.dim() > 2 && k.size(-3) > 0 && v.size(-3) > 0,
                   "heads to group");
    decline_unless(q.size(-3) % k.size(-3) == 0 && q.size(-3) % v.size(-3) == 0,
                   "key and value heads that divide the query heads");
    if (k.size(-3) != v.size(-3)) {
      k = k.repeat_interleave(q.size(-3) / k.size(-3), -3);
      v = v.repeat_interleave(q.size(-3) / v.size(-3), -3);
    }
    k_leading.back() = v_leading.back() = 1;
  }
  Sizes leading = at::infer_size_dimvector(leading_sizes(q), k_leading);
  leading = at::infer_size_dimvector(leading, v_leading);
  decline_unless(leading.empty() || leading.back() > 0, "at least one head");
  k_leading = leading;
  if (grouped) k_leading.back() = k.size(-3);

  const Tensor q_heads = as_heads(q, leading, queries, q.size(-1));
  const Tensor k_heads = as_heads(k, k_leading, keys, k.size(-1));
  const Tensor v_heads = as_heads(v, k_leading, keys, v.size(-1));
  const Tensor bias =
      !mask.defined() ? Tensor() : as_heads(as_bias(mask, q.scalar_type()), leading, queries, keys);
  const double scale =
      given_scale.value_or(1 / std::sqrt(std::max(static_cast<double>(q.size(-1)), 1.0)));
  AttentionOptions options{causal, scale, dropout, 0, {}, exclusion_limit};
  Tensor result;
  // Numerics 1 defines float64 by the composed form.
  if (can_fuse({q, k, v, bias}, exclusion_limit.has_value() ? q.scalar_type() : at::kFloat)) {
    if (dropout > 0) {
      if (GraphDraws* graph = GraphDraws::capturing_on(q.device())) {
        options.stored_key = graph->add_key({});
      } else {
        options.dropout_key = draw_visible_key(q.device());
      }
    }
    result = fused_attention(q_heads, k_heads, v_heads, bias, options);
  } else {
    result = unfused_attention(q_heads, k_heads, v_heads, bias, options, {});
  }
  leading.append({queries, v.size(-1)});
  return leading.size() == 4 ? result : result.reshape(leading);
}

Results attend_by_position(const RealTensor& q, const RealTensor& k, const RealTensor& v,
                           const SdpaOptions& given) {
  return {attend(q, k, v, given, {})};
}

double lowest_finite(at::ScalarType type) {
  switch (type) {
    case at::kDouble: return -DBL_MAX;
    case at::kHalf: return -0x1.ffcp15;
    case at::kBFloat16: return -0x1.fep127;
    default: return -FLT_MAX;
  }
}

// As `transformers` repeats them whenever it has a mask. Without one it leaves the heads grouped,
// and the gradients must not tell the two apart.
Tensor for_each_query_head(const Tensor& x, const Tensor& q) {
  if (!x.requires_grad() || !c10::GradMode::is_enabled() || x.dim() < 3 || q.dim() < 3 ||
      x.size(-3) == 0 || q.size(-3) % x.size(-3) != 0 || q.size(-3) == x.size(-3)) {
    return x;
  }
  const Tensor apart = x.unsqueeze(-3);
  Sizes sizes(apart.sizes());
  sizes.end()[-3] = q.size(-3) / x.size(-3);
  return apart.expand(sizes).flatten(-4, -3);
}

// It widens 16-bit tensors by itself, since a mask's type sets the limit.
Results attend_ignoring_masked(const Tensor& q, const Tensor& k, const Tensor& v,
                               const SdpaOptions& given) {
  decline_unless(k.dtype() == checked_floating(q).dtype() && v.dtype() == q.dtype(),
                 "tensors of one floating-point type");
  check_mask_type(given.mask, q);
  const bool is_additive = given.mask.defined() && given.mask.is_floating_point();
  const auto wide = [&](const Tensor& x) {
    return widened(given.grouped ? for_each_query_head(x, q) : x);
  };
  SdpaOptions options = given;
  if (is_additive) options.mask = widened(given.mask);
  const Tensor wide_q = widened(q), wide_k = wide(k), wide_v = wide(v);
  const double limit = is_additive ? lowest_finite(given.mask.scalar_type()) : -HUGE_VAL;
  return {attend(wide_q, wide_k, wide_v, options, limit).to(q.scalar_type())};
}

const OpModule kAttentionRewrite([](OpRegistry& registry) {
  registry.define(
      "scaled_dot_product_attention(query, key, value, attn_mask, dropout_p, is_causal, scale, "
      "enable_gqa)",
      {.kernel = attend_by_position,
       .dtypes = DtypeSupport::floating,
       .rewrites = true,
       .result_types = "query"});
  registry.revise("scaled_dot_product_attention", attend_ignoring_masked, DtypeSupport::any);
});

}  // namespace
}  // namespace samebits::bridge
