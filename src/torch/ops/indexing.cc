// Ops that write through an index: sums by the scatter kernel, and assignments in which the last
// duplicate wins.
#include <ATen/ExpandUtils.h>

#include "torch/support/floating.h"
#include "torch/support/scatter.h"
#include "torch/support/op_registry.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

Results index_add(const Call& call) {
  const Slices slices(call, /*sums=*/true);
  const double alpha = call.real(4);
  const Tensor result = call.updatable_self();
  scatter_fold(Fold::sum, at_least_1d(result), slices.dim, slices.spread(), slices.source, alpha,
               slices.kernel_checks_indices);
  return {result};
}

Results embedding_gradient(const Call& call) {
  const Tensor& gradient = call.floating(0);
  const int64_t words = call.integer(2);
  need(gradient.dim() > 0 && words >= 0);
  need(gradient.numel() == call.tensor(1).numel() * gradient.size(-1));
  const Tensor index = checked_index(call.tensor(1), 0, words).flatten();
  const Tensor rows = gradient.reshape({index.numel(), gradient.size(-1)}).contiguous();
  const Tensor result = allocate(gradient, {words, rows.size(1)}).zero_();
  const int64_t padding = call.integer(3);
  const Tensor kept = padding < 0 ? index : index.masked_fill(index.eq(padding), -1);
  scatter_fold(Fold::sum, result, 0, spread_index(kept, 0, rows), rows);
  if (call.flag(4)) result.div_(occurrences(index, words).clamp_min_(1).unsqueeze(1));
  return {result};
}

// PyTorch's scatter assigns each line in order, where its index_copy and index_put race.
Results index_copy(const Call& call) {
  need(call.tensor(2).scalar_type() == at::kLong);
  const Slices slices(call);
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
      need(dim + (mask ? index.dim() : 1) <= self.dim() && (!mask || index.dim() > 0));
      if (mask) {
        need(index.sizes() == self.sizes().slice(dim, index.dim()));
        for (const Tensor& column : index.nonzero().unbind(1)) append(dim++, column);
      } else if (index.defined()) {
        append(dim++, index);
      } else {
        ++dim;
      }
    }
    need(!indexed_.empty());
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
    need(is_expandable(values, sizes));
    others.insert(others.begin() + place, flat_.numel());
    return values.expand(sizes).reshape(others).movedim(place, 0);
  }

 private:
  void append(int64_t dim, const Tensor& given) {
    const int64_t size = self_sizes_[dim];
    const Tensor index = wrapped_index(given.to(device_), size);
    need(!flat_.defined() || at::are_expandable(flat_.sizes(), index.sizes()));
    flat_ = flat_.defined() ? index.add(flat_, size) : index;
    indexed_.push_back(dim);
  }

  Sizes self_sizes_;
  at::Device device_;
  Sizes indexed_;
  Sizes order_;
  Tensor flat_;
};

Results index_put(const Call& call) {
  const Tensor& values = call.tensor(2);
  const bool accumulate = call.flag(3);
  const std::vector<Tensor> indices = call.tensors(1);
  need(values.dtype() == call.tensor(0).dtype() && (!accumulate || values.is_floating_point()));
  need_separate(call, values);
  for (const Tensor& index : indices) {
    if (index.defined()) need_separate(call, index);
  }
  const FlatIndex flat(call.tensor(0), indices);
  Tensor rows = flat.rows_of(values.to(call.tensor(0).device()));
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
bool puts_without_race(const Call& call) {
  if (call.flag(3)) return at::isIntegralType(call.tensor(0).scalar_type(), true);
  const std::vector<Tensor> indices = call.tensors(1);
  int defined = 0;
  bool masks = true;
  for (const Tensor& index : indices) {
    defined += index.defined() ? 1 : 0;
    masks = masks && (!index.defined() || index.scalar_type() == at::kBool);
  }
  return call.tensor(2).numel() == 1 || (defined == 1 && masks);
}

}  // namespace

void add_indexing(Table& table) {
  table.define_floating("index_add", index_add);
  table.define_floating("embedding_dense_backward", embedding_gradient);
  table.define("index_copy", index_copy, Takes::any);
  table.define("index_put _unsafe_index_put _index_put_impl_",
               {.kernel = index_put, .takes = Takes::any, .is_exact = puts_without_race});
}

}  // namespace samebits::bridge
