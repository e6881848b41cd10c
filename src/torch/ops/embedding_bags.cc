// EmbeddingBag, and the renormalisation of embeddings.
#include <ATen/ops/embedding_backward.h>
#include <ATen/ops/searchsorted.h>

#include "torch/support/floating.h"
#include "torch/support/scatter.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

enum BagMode : std::int8_t { kBagSum, kBagMean, kBagMax };

// Each index's bag, or -1 for padding and for an index beyond the last bag.
Tensor kept_bags(const Tensor& bag_of, const Tensor& indices, int64_t padding, int64_t bags) {
  return bag_of.to(at::kLong).masked_fill(indices.eq(padding).logical_or_(bag_of.ge(bags)), -1);
}

// For each bag and feature, the position of the first largest value, or `rows.size(0)` if empty.
Tensor largest_in_bags(const Tensor& rows, const Tensor& kept, int64_t bags) {
  const int64_t count = rows.size(0);
  // The row after the last bag takes what is dropped.
  const Tensor index = spread_index(kept.masked_fill(kept.lt(0), bags), 0, rows);
  const Tensor maxima = rows.new_full({bags + 1, rows.size(1)}, -HUGE_VAL);
  scatter_fold(Fold::maximum, maxima, 0, index, rows);
  const Tensor wins = rows.eq(maxima.gather(0, index)).logical_or_(rows.isnan());
  const Tensor candidates = count_up(rows, count).unsqueeze(1).where(wins, count);
  return index.new_full(maxima.sizes(), count)
      .scatter_reduce_(0, index, candidates, "amin")
      .narrow(0, 0, bags);
}

// Takes any floating-point type, so that only the chosen rows are widened.
Results embed_bags(const Call& call) {
  const Tensor& weight = call.tensor(0);
  const int64_t mode = call.integer(4);
  need(weight.dim() == 2 && call.tensor(1).dim() == 1 && call.tensor(2).dim() == 1);
  const Tensor indices = checked_index(call.tensor(1), 0, weight.size(0));
  const Tensor offsets = checked_index(call.tensor(2), 0, indices.numel() + 1).contiguous();
  const int64_t bags = offsets.numel() - (call.flag(7) ? 1 : 0);
  need(bags >= 0 && mode >= kBagSum && mode <= kBagMax && (bags > 0 || indices.numel() == 0));
  need_all(offsets.slice(0, 0, 1).eq(0), "embedding_bag expects its first offset to be 0");
  need_all(offsets.slice(0, 1).ge(offsets.slice(0, 0, -1)),
           "embedding_bag expects ascending offsets");
  const Tensor rows = widened(weight.index_select(0, indices));
  if (!call.is_none(6)) {
    need(mode == kBagSum && call.tensor(6).sizes() == indices.sizes() &&
         call.tensor(6).dtype() == weight.dtype());
    rows.mul_(call.tensor(6).unsqueeze(1));
  }
  const Tensor bag_of =
      at::searchsorted(offsets, count_up(rows, indices.numel()), false, true).sub_(1);
  const Tensor kept = kept_bags(bag_of, indices, call.integer(8), bags);
  const Tensor sizes = occurrences(kept.add(1), bags + 1).slice(0, 1);
  Tensor result = rows.new_zeros({bags, rows.size(1)});
  Tensor winners = sizes.new_zeros(mode == kBagMax ? result.sizes() : sizes.sizes());
  if (mode != kBagMax) {
    scatter_fold(Fold::sum, result, 0, spread_index(kept, 0, rows), rows);
    if (mode == kBagMean) result.div_(sizes.clamp_min(1).unsqueeze(1));
  } else if (rows.numel() > 0) {
    const Tensor positions = largest_in_bags(rows, kept, bags).clamp_max(indices.numel() - 1);
    const Tensor empty = sizes.eq(0).unsqueeze(1);
    result = rows.gather(0, positions).masked_fill_(empty, 0);
    winners = indices.take(positions).masked_fill_(empty, 0);
  }
  const at::ScalarType type =
      at::promoteTypes(call.tensor(1).scalar_type(), call.tensor(2).scalar_type());
  return {result.to(weight.scalar_type()), bag_of.to(type), sizes.to(type, false, true),
          winners.to(type)};
}

// The gradient that reaches each index's row.
Tensor gradient_rows(const Tensor& gradient, const Tensor& bag_of, const Tensor& indices,
                     int64_t padding) {
  need(gradient.dim() == 2 && indices.dim() == 1 && bag_of.sizes() == indices.sizes());
  const Tensor kept = kept_bags(bag_of, indices, padding, gradient.size(0));
  return gradient.index_select(0, kept.clamp_min(0)).masked_fill_(kept.lt(0).unsqueeze(1), 0);
}

Results bag_gradient(const Call& call) {
  Tensor gradient = call.floating(0);
  const Tensor& indices = call.tensor(1);
  const Tensor sizes = call.tensor(4).unsqueeze(1);
  const int64_t words = call.integer(6);
  const int64_t mode = call.integer(8);
  need(gradient.dim() == 2 && words >= 0 && sizes.numel() == gradient.size(0));
  if (mode == kBagMax) {
    need(!call.flag(9) && call.tensor(5).sizes() == gradient.sizes());
    const Tensor winners = checked_index(call.tensor(5), 0, words).masked_fill(sizes.eq(0), -1);
    const Tensor result = gradient.new_zeros({words, gradient.size(1)});
    scatter_fold(Fold::sum, result, 0, winners, gradient);
    return {result};
  }
  if (mode == kBagMean) gradient = gradient.div(sizes.clamp_min(1));
  const Tensor rows = gradient_rows(gradient, call.tensor(3), indices, call.integer(11));
  if (!call.is_none(10)) rows.mul_(call.floating(10).unsqueeze(1));
  return {
      at::embedding_backward(rows, indices, words, call.integer(11), call.flag(7), call.flag(9))};
}

Results sample_weight_gradient(const Call& call) {
  need(call.integer(5) == kBagSum && call.tensor(1).dtype() == call.tensor(0).dtype());
  const Tensor rows =
      gradient_rows(widened(call.tensor(0)), call.tensor(4), call.tensor(2), call.integer(6));
  return {rows.mul_(call.tensor(1).index_select(0, call.tensor(2)))
              .sum(1)
              .to(call.tensor(0).scalar_type())};
}

// A repeated index writes the same row again.
Results limit_embeddings(const Call& call) {
  const Tensor& weight = call.tensor(0);
  need(weight.dim() == 2 && weight.is_floating_point() && call.real(3) > 0 && call.real(2) >= 0);
  const Tensor given = checked_index(call.tensor(1), -weight.size(0), weight.size(0)).flatten();
  const Tensor indices = given.add(given.lt(0), weight.size(0));
  const Tensor rows = weight.index_select(0, indices).renorm(call.real(3), 0, call.real(2));
  return {call.updatable_self().index_copy_(0, indices, rows)};
}

}  // namespace

void add_embedding_bags(Table& table) {
  table.define_any("_embedding_bag _embedding_bag_forward_only", embed_bags);
  table.define_floating("_embedding_bag_backward", bag_gradient);
  table.define_any("_embedding_bag_per_sample_weights_backward", sample_weight_gradient);
  table.define_any("embedding_renorm_", limit_embeddings);
}

}  // namespace samebits::bridge
