// Ops that write through an index: sums by the scatter kernel, and assignments in which the last
// duplicate wins.
#include <ATen/ExpandUtils.h>

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/scatter.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

Results index_add(const Call& call, const SliceArguments& given, double alpha) {
  const Slices slices(call, given, /*sums=*/true);
  const Tensor result = call.updatable_self();
  scatter_fold(Fold::sum, at_least_1d(result), slices.dim, slices.spread(), slices.source, alpha,
               slices.kernel_checks_indices);
  return {result};
}

Results embedding_gradient(const RealTensor& gradient, const Tensor& indices, int64_t words,
                           int64_t padding, bool scale_by_frequency) {
  decline_unless(words >= 0, "a number of embeddings that is not negative");
  decline_unless(gradient.dim() > 0 && gradient.numel() == indices.numel() * gradient.size(-1),
                 "a row of the gradient for each index");
  const Tensor index = checked_index(indices, 0, words).flatten();
  const Tensor rows = gradient.reshape({index.numel(), gradient.size(-1)}).contiguous();
  const Tensor result = allocate(gradient, {words, rows.size(1)}).zero_();
  const Tensor kept = padding < 0 ? index : index.masked_fill(index.eq(padding), -1);
  scatter_fold(Fold::sum, result, 0, spread_index(kept, 0, rows), rows);
  if (scale_by_frequency) result.div_(occurrences(index, words).clamp_min_(1).unsqueeze(1));
  return {result};
}

// PyTorch's scatter assigns each line in order, where its index_copy and index_put race.
Results index_copy(const Call& call, const SliceArguments& given) {
  decline_unless(given.index.scalar_type() == at::kLong, "int64 indices");
  const Slices slices(call, given);
  const Tensor result = call.updatable_self();
  at_least_1d(result).scatter_(slices.dim, slices.spread(), slices.source);
  return {result};
}

// Advanced indexing as one index into the indexed dimensions, moved to the front and flattened.
class FlatIndex {
 public:
  FlatIndex(const Tensor& self, const std::vector<Tensor>& indices)
      : self_sizes_(self.sizes()), device_(self.device()) {
    int64_t dim = 0;
    for (const Tensor& index : indices) {
      const bool mask =
          index.defined() && (index.scalar_type() == at::kBool || index.scalar_type() == at::kByte);
      decline_unless(dim + (mask ? index.dim() : 1) <= self.dim() && (!mask || index.dim() > 0),
                     "no more indices than dimensions, and no mask without one");
      if (mask) {
        decline_unless(index.sizes() == self.sizes().slice(dim, index.dim()),
                       "a mask of the tensor's shape");
        for (const Tensor& column : index.nonzero().unbind(1)) append(dim++, column);
      } else if (index.defined()) {
        append(dim++, index);
      } else {
        ++dim;
      }
    }
    decline_unless(!indexed_.empty(), "at least one index");
    order_ = indexed_;
    for (int64_t d = 0; d < self.dim(); ++d) {
      if (std::find(indexed_.begin(), indexed_.end(), d) == indexed_.end()) order_.push_back(d);
    }
  }

  Tensor index() const { return flat_.reshape({flat_.numel()}); }
  Tensor to_front(const Tensor& self) const { return self.permute(order_); }

  // The values as [index, other dimensions].
  Tensor rows_of(const Tensor& values) const {
    // Adjacent indexed dimensions leave the index's shape in their place, and others at the front.
    const int64_t count = std::ssize(indexed_);
    const int64_t place = indexed_.back() - indexed_.front() + 1 == count ? indexed_.front() : 0;
    Sizes others;
    for (auto d = order_.begin() + count; d != order_.end(); ++d) others.push_back(self_sizes_[*d]);
    Sizes sizes = others;
    sizes.insert(sizes.begin() + place, flat_.sizes().begin(), flat_.sizes().end());
    decline_unless(is_expandable(values, sizes), "values that broadcast to the indexed shape");
    others.insert(others.begin() + place, flat_.numel());
    return values.expand(sizes).reshape(others).movedim(place, 0);
  }

 private:
  void append(int64_t dim, const Tensor& given) {
    const int64_t size = self_sizes_[dim];
    const Tensor index = wrapped_index(given.to(device_), size);
    decline_unless(!flat_.defined() || at::are_expandable(flat_.sizes(), index.sizes()),
                   "indices that broadcast together");
    flat_ = flat_.defined() ? index.add(flat_, size) : index;
    indexed_.push_back(dim);
  }

  Sizes self_sizes_;
  at::Device device_;
  Sizes indexed_;
  Sizes order_;
  Tensor flat_;
};

Results index_put(const Call& call, const Tensor& self, const std::vector<Tensor>& indices,
                  const Tensor& values, bool accumulate) {
  decline_unless(values.dtype() == self.dtype(), "values of the tensor's type");
  if (accumulate) decline_unless_floating(values);
  decline_if_overlapping(call, values);
  for (const Tensor& index : indices) {
    if (index.defined()) decline_if_overlapping(call, index);
  }
  const FlatIndex flat(self, indices);
  Tensor rows = flat.rows_of(values.to(self.device()));
  const Tensor result = call.updatable_self();
  if (rows.numel() == 0) return {result};
  // The values may share memory with the target in ways that PyTorch does not refuse.
  if (rows.is_alias_of(result)) rows = rows.clone();
  const Tensor front = flat.to_front(result);
  Sizes target_sizes(rows.sizes());
  target_sizes[0] = -1;
  const Tensor target = front.reshape(target_sizes);
  const Tensor index = spread_index(flat.index(), 0, rows);
  if (accumulate) {
    const Tensor sums = widened(target);
    scatter_fold(Fold::sum, sums, 0, index, widened(rows));
    target.copy_(sums);
  } else {
    target.scatter_(0, index, rows);
  }
  if (!target.is_alias_of(result)) front.copy_(target.view(front.sizes()));
  return {result};
}

// PyTorch's kernel races only where duplicate indices carry different values, or add floats.
bool puts_without_race(const Tensor& self, const std::vector<Tensor>& indices, const Tensor& values,
                       bool accumulate) {
  if (accumulate) return at::isIntegralType(self.scalar_type(), true);
  int defined = 0;
  bool masks = true;
  for (const Tensor& index : indices) {
    defined += index.defined() ? 1 : 0;
    masks = masks && (!index.defined() || index.scalar_type() == at::kBool);
  }
  return values.numel() == 1 || (defined == 1 && masks);
}

const OpModule kIndexingOps([](OpRegistry& registry) {
  registry.define_floating("index_add(self, dim, index, source, alpha)", index_add);
  registry.define_floating(
      "embedding_dense_backward(grad_output, indices, num_weights, padding_idx, "
      "scale_grad_by_freq)",
      embedding_gradient);
  registry.define("index_copy(self, dim, index, source)", index_copy);
  registry.define(
      "index_put _unsafe_index_put _index_put_impl_(self, indices, values, accumulate; unsafe)",
      {.kernel = index_put, .is_exact = puts_without_race});
});

}  // namespace
}  // namespace samebits::bridge
