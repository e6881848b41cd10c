// Scaled dot-product attention: the rewrite of PyTorch's op, and the fused ops that it calls.
#include "spec/attention.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/empty.h>

#include "torch/gpu/generators.h"
#include "torch/gpu/graphs.h"
#include "torch/gpu/runtime.h"
#include "torch/ops/fused.h"
#include "torch/ops/key_mask.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

float keep_probability(double dropout) { return static_cast<float>(1 - dropout); }
float keep_scale(double dropout) {
  return dropout == 1 ? 0 : static_cast<float>(1 / (1 - dropout));
}

RandomKey key_of(int64_t key, const Tensor& stored_key) {
  if (!stored_key.defined()) return static_cast<uint64_t>(key);
  return RandomKey::stored_at(static_cast<const uint64_t*>(stored_key.const_data_ptr()));
}

Tensor with_adjacent_features(const Tensor& tensor) {
  decline_unless(tensor.dim() == 4, "tensors of four dimensions");
  return tensor.stride(3) == 1 ? tensor : tensor.clone(at::MemoryFormat::Contiguous);
}

// What both fused ops are given.
struct AttentionArguments {
  using Fields = FieldTypes<RealTensor, RealTensor, RealTensor, OptionalRealTensor, bool, double,
                            double, int64_t, OptionalTensor>;
  Tensor q;
  Tensor k;
  Tensor v;
  Tensor bias;
  bool causal;
  double scale;
  double dropout;
  int64_t dropout_key;
  Tensor stored_key;
};

class Problem {
 public:
  explicit Problem(const AttentionArguments& given)
      : q(with_adjacent_features(given.q)),
        k(with_adjacent_features(given.k)),
        v(with_adjacent_features(given.v)),
        given_(given) {
    decline_unless_type(q, at::kFloat);
    decline_unless(k.size(0) == q.size(0) && k.size(1) > 0 && q.size(1) % k.size(1) == 0,
                   "key heads that divide the query heads");
    decline_unless(k.size(3) == q.size(3) && v.sizes().slice(0, 3) == k.sizes().slice(0, 3),
                   "keys and values that fit the queries");
    decline_unless(
        !given.bias.defined() || given.bias.sizes() == at::IntArrayRef(per_query(k.size(2))),
        "a bias for each query and key");
  }

  Sizes per_query(int64_t width) const { return {q.size(0), q.size(1), q.size(2), width}; }

  AttentionArgs<float> args(const Tensor& result, const Tensor& statistics) const {
    const auto unwritten = [](const Tensor& tensor) {
      return Output<float>{const_cast<float*>(in(tensor).data), layout_of(tensor)};
    };
    return {in(q),
            in(k),
            in(v),
            in(given_.bias),
            given_.causal,
            static_cast<float>(given_.scale),
            keep_probability(given_.dropout),
            keep_scale(given_.dropout),
            key_of(given_.dropout_key, given_.stored_key),
            unwritten(result),
            unwritten(statistics)};
  }

  const Tensor q;
  const Tensor k;
  const Tensor v;

 private:
  const AttentionArguments& given_;
};

// Lays heads out as `like` does, so that the usual transpose back to [position, head] is a view.
Tensor allocate_heads(const Tensor& like, int64_t features) {
  const bool heads_inside = like.stride(1) < like.stride(2);
  const Sizes sizes{like.size(0), like.size(1), like.size(2), features};
  const int64_t plane = sizes[1] * sizes[2] * features;
  Tensor memory = allocate(like, sizes);
  // Not a view of `memory`, which autograd would forbid changing in place.
  if (heads_inside) memory.as_strided_(sizes, {plane, features, sizes[1] * features, 1});
  return memory;
}

Results attention(const AttentionArguments& given) {
  const Problem problem(given);
  Results results{allocate_heads(problem.q, problem.v.size(3)),
                  allocate(problem.q, problem.per_query(2))};
  if (!problem.q.is_meta()) device().run(problem.args(results[0], results[1]));
  return results;
}

Results attention_backward(const AttentionArguments& given, const RealTensor& saved_result,
                           const RealTensor& saved_statistics, const RealTensor& gradient,
                           bool with_bias) {
  const Problem problem(given);
  const Tensor result = with_adjacent_features(saved_result);
  const Tensor statistics = with_adjacent_features(saved_statistics);
  const Tensor d_out = with_adjacent_features(gradient);
  decline_unless(result.sizes() == at::IntArrayRef(problem.per_query(problem.v.size(3))),
                 "a result of the forward pass's shape");
  decline_unless(d_out.sizes() == result.sizes() &&
                     statistics.sizes() == at::IntArrayRef(problem.per_query(2)),
                 "a gradient and statistics that fit the result");
  Results gradients;
  for (const Tensor* x : {&problem.q, &problem.k, &problem.v}) {
    gradients.push_back(allocate_heads(*x, x->size(3)));
  }
  gradients.push_back(with_bias ? allocate(d_out, problem.per_query(problem.k.size(2))) : Tensor());
  if (d_out.is_meta()) return gradients;
  device().run(AttentionGradientArgs<float>{problem.args(result, statistics), in(d_out),
                                            out(gradients[0]), out(gradients[1]), out(gradients[2]),
                                            out(gradients[3])});
  return gradients;
}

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

Results scaled_dot_product_attention(const RealTensor& q, const RealTensor& key,
                                     const RealTensor& value, const OptionalTensor& mask,
                                     double dropout, bool causal, std::optional<double> given_scale,
                                     bool grouped) {
  Tensor k = key;
  Tensor v = value;
  decline_unless(q.dim() >= 2 && k.dim() >= 2 && v.dim() >= 2, "positions and features");
  decline_unless(dropout >= 0 && dropout <= 1, "a probability between 0 and 1");
  decline_unless(!mask.defined() || mask.scalar_type() == at::kBool ||
                     mask.scalar_type() == at::kFloat || mask.dtype() == q.dtype(),
                 "a mask of bool, float32 or the query's type");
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
  AttentionOptions options{causal, scale, dropout, 0};
  Tensor result;
  if (can_fuse({q, k, v, bias})) {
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
  return {leading.size() == 4 ? result : result.reshape(leading)};
}

const OpModule kAttentionOps([](OpRegistry& registry) {
  const std::string problem =
      "Tensor q, Tensor k, Tensor v, Tensor? bias, bool causal, float scale, float dropout, "
      "int dropout_key";
  registry.declare("samebits::attention(" + problem +
                   ", Tensor? stored_key=None) -> (Tensor, Tensor)");
  registry.declare("samebits::attention_backward(" + problem +
                   ", Tensor result, Tensor statistics, Tensor gradient, bool with_bias, "
                   "Tensor? stored_key=None) -> (Tensor, Tensor, Tensor, Tensor)");
  const std::string given = "q, k, v, bias, causal, scale, dropout, dropout_key, stored_key";
  registry.define("samebits::attention(" + given + ")", attention);
  registry.define(
      "samebits::attention_backward(" + given + ", result, statistics, gradient, with_bias)",
      attention_backward);
  registry.define(
      "scaled_dot_product_attention(query, key, value, attn_mask, dropout_p, is_causal, scale, "
      "enable_gqa)",
      {.kernel = scaled_dot_product_attention,
       .dtypes = DtypeSupport::floating,
       .rewrites = true,
       .result_types = "query"});
});

}  // namespace

Tensor attention_dropout_factors(const Tensor& q, const Tensor& k,
                                 const AttentionOptions& options) {
  if (options.dropout == 0) return {};
  const DeviceScope scope(q.device());
  const Tensor mask = allocate(q, {q.size(0), q.size(1), q.size(2), k.size(2)},
                               at::MemoryFormat::Contiguous, at::kBool);
  device().run(RandomArgs{Distribution::bernoulli, key_of(options.dropout_key, options.stored_key),
                          mask.numel(), mask.mutable_data_ptr(),
                          keep_probability(options.dropout)});
  return mask.to(q.scalar_type()).mul(keep_scale(options.dropout));
}

Tensor unfused_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias,
                         const AttentionOptions& options, const Tensor& factors) {
  const int64_t group = q.size(1) / k.size(1);
  const auto per_head = [&](const Tensor& x) {
    return group == 1 ? x : x.repeat_interleave(group, 1);
  };
  const KeyMask mask(q, k, bias, options.causal);
  const Tensor weights = mask.weights(mask.scores(q, per_head(k), options.scale));
  return mask.over_keys(
      factors.defined() ? weights.mul(factors) : at::dropout(weights, options.dropout, true),
      per_head(v));
}

}  // namespace samebits::bridge
