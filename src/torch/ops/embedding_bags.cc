// EmbeddingBag, and the renormalisation of embeddings.
#include <ATen/ops/embedding_backward.h>
#include <ATen/ops/searchsorted.h>

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/scatter.h"

namespace samebits::bridge {
namespace {

enum BagMode : std::int8_t { kBagSum, kBagMean, kBagMax };

// Each index's bag, or -1 for padding and for an index beyond the last bag.
Tensor kept_bags(const Tensor& bag_of, const Tensor& indices, int64_t padding, int64_t bags) {
  return bag_of.to(at::kLong).masked_fill(indices.eq(padding).logical_or_(bag_of.ge(bags)), -1);
}

// Takes any floating-point type, so that only the chosen rows are widened.
Results embed_bags(const Tensor& weight, const Tensor& given_indices, const Tensor& given_offsets,
                   int64_t mode, const OptionalTensor& sample_weights, bool include_last_offset,
                   int64_t padding) {
  decline_unless(weight.dim() == 2 && given_indices.dim() == 1 && given_offsets.dim() == 1,
                 "a matrix of weights, and flat indices and offsets");
  const Tensor indices = checked_index(given_indices, 0, weight.size(0));
  const Tensor offsets = checked_index(given_offsets, 0, indices.numel() + 1).contiguous();
  const int64_t bags = offsets.numel() - (include_last_offset ? 1 : 0);
  decline_unless(mode >= kBagSum && mode <= kBagMax, "the mode sum, mean or max");
  decline_unless(bags > 0 || (bags == 0 && indices.numel() == 0), "at least one bag");
  check_all(offsets.slice(0, 0, 1).eq(0), "embedding_bag expects its first offset to be 0");
  check_all(offsets.slice(0, 1).ge(offsets.slice(0, 0, -1)),
            "embedding_bag expects ascending offsets");
  decline_unless(
      !sample_weights.defined() || (mode == kBagSum && sample_weights.sizes() == indices.sizes() &&
                                    sample_weights.dtype() == weight.dtype()),
      "the mode sum, and a weight of the embedding's type for each index");
  const Tensor bag_of =
      at::searchsorted(offsets, count_up(weight, indices.numel()), false, true).sub_(1);
  const Tensor kept = kept_bags(bag_of, indices, padding, bags);
  const Tensor sizes = occurrences(kept.add(1), bags + 1).slice(0, 1);
  Tensor result;
  Tensor winners = sizes.new_zeros(mode == kBagMax ? Sizes{bags, weight.size(1)} : Sizes{bags});
  if (mode != kBagMax && weight.is_cpu() && weight.is_contiguous() && padding < 0 &&
      !is_16_bit(weight.scalar_type())) {
    const Tensor bounds = offsets.new_full({bags + 1}, indices.numel());
    bounds.narrow(0, 0, offsets.numel()).copy_(offsets);
    result = weighted_row_sums(bounds, indices, sample_weights, widened(weight));
  } else {
    const Tensor rows = widened(weight.index_select(0, indices));
    if (sample_weights.defined()) rows.mul_(sample_weights.unsqueeze(1));
    result = rows.new_zeros({bags, rows.size(1)});
    if (mode != kBagMax) {
      scatter_fold(Fold::sum, result, 0, spread_index(kept, 0, rows), rows);
    } else if (rows.numel() > 0) {
      const Tensor positions = first_largest(rows, kept, bags).clamp_max(indices.numel() - 1);
      const Tensor empty = sizes.eq(0).unsqueeze(1);
      result = rows.gather(0, positions).masked_fill_(empty, 0);
      winners = indices.take(positions).masked_fill_(empty, 0);
    }
  }
  if (mode == kBagMean) result.div_(sizes.clamp_min(1).unsqueeze(1));
  const at::ScalarType type =
      at::promoteTypes(given_indices.scalar_type(), given_offsets.scalar_type());
  return {result.to(weight.scalar_type()), bag_of.to(type), sizes.to(type, false, true),
          winners.to(type)};
}

// The gradient that reaches each index's row.
Tensor gradient_rows(const Tensor& gradient, const Tensor& bag_of, const Tensor& indices,
                     int64_t padding) {
  decline_unless(gradient.dim() == 2 && indices.dim() == 1 && bag_of.sizes() == indices.sizes(),
                 "a bag for each index");
  const Tensor kept = kept_bags(bag_of, indices, padding, gradient.size(0));
  return gradient.index_select(0, kept.clamp_min(0)).masked_fill_(kept.lt(0).unsqueeze(1), 0);
}

Results bag_gradient(const RealTensor& d_bags, const Tensor& indices, const Tensor& bag_of,
                     const Tensor& bag_sizes, const Tensor& maximum_indices, int64_t words,
                     bool scale_by_frequency, int64_t mode, bool sparse,
                     const OptionalRealTensor& sample_weights, int64_t padding) {
  Tensor gradient = d_bags;
  const Tensor sizes = bag_sizes.unsqueeze(1);
  decline_unless(gradient.dim() == 2 && words >= 0 && sizes.numel() == gradient.size(0),
                 "a row of the gradient for each bag");
  if (mode == kBagMax) {
    decline_unless(!sparse && maximum_indices.sizes() == gradient.sizes(),
                   "a dense gradient, and an index for each maximum");
    const Tensor winners = checked_index(maximum_indices, 0, words).masked_fill(sizes.eq(0), -1);
    const Tensor result = gradient.new_zeros({words, gradient.size(1)});
    scatter_fold(Fold::sum, result, 0, winners, gradient);
    return {result};
  }
  if (mode == kBagMean) gradient = gradient.div(sizes.clamp_min(1));
  if (gradient.is_cpu() && !sparse && !scale_by_frequency && padding < 0 && indices.dim() == 1 &&
      bag_of.sizes() == indices.sizes() &&
      bag_of.ge(0).logical_and_(bag_of.lt(gradient.size(0))).all().item<bool>()) {
    // Each word sums its bags' gradients, without a copy of one for each index.
    return {weighted_row_scatter(checked_index(indices, 0, words), words, bag_of.to(at::kLong),
                                 sample_weights, gradient)};
  }
  const Tensor rows = gradient_rows(gradient, bag_of, indices, padding);
  if (sample_weights.defined()) rows.mul_(sample_weights.unsqueeze(1));
  return {at::embedding_backward(rows, indices, words, padding, scale_by_frequency, sparse)};
}

Tensor sample_weight_gradient(const Tensor& gradient, const Tensor& weight, const Tensor& indices,
                              const Tensor& bag_of, int64_t mode, int64_t padding) {
  decline_unless(mode == kBagSum && weight.dtype() == gradient.dtype(),
                 "the mode sum, and a gradient of the weight's type");
  const Tensor rows = gradient_rows(widened(gradient), bag_of, indices, padding);
  return rows.mul_(weight.index_select(0, indices)).sum(1).to(gradient.scalar_type());
}

// A repeated index writes the same row again.
Results limit_embeddings(const Call& call, const Tensor& weight, const Tensor& chosen,
                         double max_norm, double p) {
  decline_unless_floating(weight);
  decline_unless(weight.dim() == 2 && p > 0 && max_norm >= 0,
                 "a matrix, a positive order and a limit that is not negative");
  const Tensor given = checked_index(chosen, -weight.size(0), weight.size(0)).flatten();
  const Tensor indices = given.add(given.lt(0), weight.size(0));
  const Tensor rows = weight.index_select(0, indices).renorm(p, 0, max_norm);
  return {call.updatable_self().index_copy_(0, indices, rows)};
}

const OpModule kEmbeddingBagOps([](OpRegistry& registry) {
  registry.define(
      "_embedding_bag _embedding_bag_forward_only(weight, indices, offsets, mode, "
      "per_sample_weights, include_last_offset, padding_idx; scale_grad_by_freq, sparse)",
      embed_bags);
  registry.define_floating(
      "_embedding_bag_backward(grad, indices, offset2bag, bag_size, maximum_indices, num_weights, "
      "scale_grad_by_freq, mode, sparse, per_sample_weights, padding_idx; offsets)",
      bag_gradient);
  registry.define(
      "_embedding_bag_per_sample_weights_backward(grad, weight, indices, offset2bag, mode, "
      "padding_idx; offsets)",
      sample_weight_gradient);
  registry.define("embedding_renorm_(self, indices, max_norm, norm_type)", limit_embeddings);
});

}  // namespace
}  // namespace samebits::bridge
