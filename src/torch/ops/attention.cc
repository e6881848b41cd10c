// The fused attention ops that attention_rewrite.cc calls, and their composed form.
#include "spec/attention.h"

#include <ATen/ops/dropout.h>

#include "torch/ops/fused.h"
#include "torch/ops/key_mask.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

float keep_probability(double dropout) { return static_cast<float>(1 - dropout); }
template <class T>
T keep_scale(double dropout) {
  return dropout == 1 ? 0 : static_cast<T>(1 / (1 - dropout));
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
                            double, int64_t, OptionalTensor, std::optional<double>>;
  Tensor q;
  Tensor k;
  Tensor v;
  Tensor bias;
  bool causal;
  double scale;
  double dropout;
  int64_t dropout_key;
  Tensor stored_key;
  std::optional<double> exclusion_limit;
};

class Problem {
 public:
  explicit Problem(const AttentionArguments& given)
      : q(with_adjacent_features(given.q)),
        k(with_adjacent_features(given.k)),
        v(with_adjacent_features(given.v)),
        given_(given) {
    decline_unless(!given.exclusion_limit.has_value() || k.size(2) <= spec::kMostCountedWeights,
                   "fewer than 2^24 keys");
    decline_unless(k.size(0) == q.size(0) && k.size(1) > 0 && q.size(1) % k.size(1) == 0,
                   "key heads that divide the query heads");
    decline_unless(k.size(3) == q.size(3) && v.sizes().slice(0, 3) == k.sizes().slice(0, 3),
                   "keys and values that fit the queries");
    decline_unless(
        !given.bias.defined() || given.bias.sizes() == at::IntArrayRef(per_query(k.size(2))),
        "a bias for each query and key");
  }

  Sizes per_query(int64_t width) const { return {q.size(0), q.size(1), q.size(2), width}; }

  template <class T>
  AttentionArgs<T> args(const Tensor& result, const Tensor& statistics) const {
    const auto unwritten = [](const Tensor& tensor) {
      return Output<T>{const_cast<T*>(in<T>(tensor).data), layout_of(tensor)};
    };
    const std::optional<double> limit = given_.exclusion_limit;
    return {in<T>(q),
            in<T>(k),
            in<T>(v),
            in<T>(given_.bias),
            given_.causal,
            static_cast<T>(given_.scale),
            keep_probability(given_.dropout),
            keep_scale<T>(given_.dropout),
            key_of(given_.dropout_key, given_.stored_key),
            unwritten(result),
            unwritten(statistics),
            limit.has_value() ? AttentionOrder::ignores_zeros : AttentionOrder::by_position,
            static_cast<T>(limit.value_or(-HUGE_VAL))};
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
  if (problem.q.is_meta()) return results;
  with_real_type(problem.q,
                 [&]<class T>(T) { device().run(problem.args<T>(results[0], results[1])); });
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
  with_real_type(d_out, [&]<class T>(T) {
    device().run(AttentionGradientArgs<T>{problem.args<T>(result, statistics), in<T>(d_out),
                                          out<T>(gradients[0]), out<T>(gradients[1]),
                                          out<T>(gradients[2]), out<T>(gradients[3])});
  });
  return gradients;
}

const OpModule kAttentionOps([](OpRegistry& registry) {
  const std::string problem =
      "Tensor q, Tensor k, Tensor v, Tensor? bias, bool causal, float scale, float dropout, "
      "int dropout_key";
  const std::string given =
      "q, k, v, bias, causal, scale, dropout, dropout_key, stored_key, exclusion_limit?";
  for (const auto& [name, last] : std::initializer_list<std::pair<std::string, std::string>>{
           {"samebits::attention", "Tensor? stored_key=None"},
           {"samebits::invariant_attention", "Tensor? stored_key, float exclusion_limit"}}) {
    registry.declare(c10::str(name, "(", problem, ", ", last, ") -> (Tensor, Tensor)"));
    registry.declare(
        c10::str(name, "_backward(", problem,
                 ", Tensor result, Tensor statistics, Tensor gradient, bool with_bias, ", last,
                 ") -> (Tensor, Tensor, Tensor, Tensor)"));
    registry.define(c10::str(name, "(", given, ")"), attention);
    registry.define(
        c10::str(name, "_backward(", given, ", result, statistics, gradient, with_bias)"),
        attention_backward);
  }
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
  return mask.to(q.scalar_type()).mul(with_real_type(q, [&]<class T>(T) -> double {
    return keep_scale<T>(options.dropout);
  }));
}

Tensor unfused_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias,
                         const AttentionOptions& options, const Tensor& factors) {
  const int64_t group = q.size(1) / k.size(1);
  const auto per_head = [&](const Tensor& x) {
    return group == 1 ? x : x.repeat_interleave(group, 1);
  };
  const bool is_limited = bias.defined() && options.exclusion_limit.has_value();
  if (is_limited) {
    TORCH_WARN_ONCE(
        "samebits: under torch.func, forward-mode gradients, create_graph=True or a tensor "
        "subclass, attention's bits depend on padding and packing, as under numerics 1");
  }
  const KeyMask mask(
      q, k, is_limited ? bias.masked_fill(bias.le(*options.exclusion_limit), -kInfinity) : bias,
      options.causal);
  const Tensor weights = mask.weights(mask.scores(q, per_head(k), options.scale));
  return mask.over_keys(
      factors.defined() ? weights.mul(factors) : at::dropout(weights, options.dropout, true),
      per_head(v));
}

}  // namespace samebits::bridge
