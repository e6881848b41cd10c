// Ops that write through an index: sums by the scatter kernel, and assignments in which the last
// duplicate wins.
#include <ATen/ExpandUtils.h>

#include "spec/scatter.h"
#include "torch/table.h"
#include "torch/tensors.h"

namespace samebits::bridge {
namespace {

// Declines anything but int32 and int64 values in [low, end).
Tensor checked_index(const Tensor& index, int64_t low, int64_t end) {
  need(index.scalar_type() == at::kLong || index.scalar_type() == at::kInt);
  Tensor wide = index.to(at::kLong);
  need_within(wide, low, end);
  return wide;
}

// Adds along `dim`. The index has the source's sizes, and the target has them in other dimensions.
void scatter_sums(const Tensor& target, int dim, const Tensor& index, const Tensor& source,
                  double scale = 1) {
  const Output to = out(target);
  const Input from = in(source);
  const View<const int64_t> chosen = in<int64_t>(index);
  // Trailing dimensions that are contiguous on both sides and share an index make a row.
  int64_t width = 1;
  uint32_t line_dims = ~(1U << dim);
  for (int d = to.layout.rank - 1; d > dim; --d) {
    const bool in_row = to.stride(d) == width && from.stride(d) == width && chosen.stride(d) == 0;
    if (to.size(d) != 1 && !in_row) break;
    width *= to.size(d);
    line_dims &= ~(1U << d);
  }
  const auto lines = [&]<class T>(const View<T>& view) {
    return Lines<T>{view.data, view.layout.subset(line_dims), {view.layout[dim]}};
  };
  device().run(
      ScatterArgs{lines(to), lines(from), lines(chosen), width, static_cast<float>(scale)});
}

// A one-dimensional index for `dim`, repeated over the source's other dimensions.
Tensor spread_index(const Tensor& index, int dim, const Tensor& source) {
  Sizes sizes(source.dim(), 1);
  sizes[dim] = index.numel();
  return index.reshape(sizes).expand(source.sizes());
}

Tensor at_least_1d(const Tensor& tensor) {
  return tensor.dim() == 0 ? tensor.unsqueeze(0) : tensor;
}

void need_separate(const Call& call, const Tensor& other) {
  need(!call.destination().defined() || !overlaps(call.destination(), other));
}

// The arguments (self, dim, index, source) of index_add and index_copy.
struct Slices {
  explicit Slices(const Call& call)
      : dim(wrap_dim(call.integer(1), call.tensor(0))), source(at_least_1d(call.tensor(3))) {
    const Tensor self = at_least_1d(call.tensor(0));
    need(call.tensor(2).dim() <= 1 && source.dim() == self.dim() && source.dtype() == self.dtype());
    for (int d = 0; d < self.dim(); ++d) {
      need(source.size(d) == (d == dim ? call.tensor(2).numel() : self.size(d)));
    }
    need_separate(call, source);
    need_separate(call, call.tensor(2));
    index = checked_index(call.tensor(2), 0, self.size(dim));
  }

  int dim;
  Tensor source;
  Tensor index;
};

Results index_add(const Call& call) {
  const Slices slices(call);
  const double alpha = call.real(4);
  const Tensor result = call.updatable_self();
  scatter_sums(at_least_1d(result), slices.dim,
               spread_index(slices.index, slices.dim, slices.source), slices.source, alpha);
  return {result};
}

Results scatter_add(const Call& call) {
  const int dim = wrap_dim(call.integer(1), call.floats(0));
  const Tensor self = at_least_1d(call.floats(0));
  Tensor source = at_least_1d(call.floats(3));
  need_separate(call, source);
  need_separate(call, call.tensor(2));
  if (call.tensor(2).numel() == 0) return {call.updatable_self()};
  const Tensor index = at_least_1d(checked_index(call.tensor(2), 0, self.size(dim)));
  need(index.dim() == self.dim() && source.dim() == self.dim());
  const Tensor result = call.updatable_self();
  Tensor target = at_least_1d(result);
  for (int d = 0; d < self.dim(); ++d) {
    need(index.size(d) <= source.size(d) && (d == dim || index.size(d) <= self.size(d)));
    source = source.narrow(d, 0, index.size(d));
    if (d != dim) target = target.narrow(d, 0, index.size(d));
  }
  scatter_sums(target, dim, index, source);
  return {result};
}

Results embedding_gradient(const Call& call) {
  const Tensor& gradient = call.floats(0);
  const int64_t words = call.integer(2);
  need(gradient.dim() > 0 && words >= 0);
  need(gradient.numel() == call.tensor(1).numel() * gradient.size(-1));
  const Tensor index = checked_index(call.tensor(1), 0, words).flatten();
  const Tensor rows = gradient.reshape({index.numel(), gradient.size(-1)}).contiguous();
  const Tensor result = allocate(gradient, {words, rows.size(1)}).zero_();
  const Tensor kept = index.masked_fill(index.eq(call.integer(3)), -1);
  scatter_sums(result, 0, spread_index(kept, 0, rows), rows);
  if (call.flag(4)) result.div_(index.bincount({}, words).clamp_min(1).unsqueeze(1));
  return {result};
}

// PyTorch's scatter assigns each line in order, where its index_copy and index_put race.
Results index_copy(const Call& call) {
  need(call.tensor(2).scalar_type() == at::kLong);
  const Slices slices(call);
  const Tensor result = call.updatable_self();
  at_least_1d(result).scatter_(slices.dim, spread_index(slices.index, slices.dim, slices.source),
                               slices.source);
  return {result};
}

// Advanced indexing as one index into the indexed dimensions, moved to the front and flattened.
class FlatIndex {
 public:
  FlatIndex(const Tensor& self, const std::vector<Tensor>& indices) : self_sizes_(self.sizes()) {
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
    Tensor index = checked_index(given, -size, size);
    if (index.numel() > 0) index = index.add(index.lt(0), size);
    need(!flat_.defined() || at::are_expandable(flat_.sizes(), index.sizes()));
    flat_ = flat_.defined() ? index.add(flat_, size) : index;
    indexed_.push_back(dim);
  }

  Sizes self_sizes_;
  Sizes indexed_;
  Sizes order_;
  Tensor flat_;
};

Results index_put(const Call& call) {
  const Tensor& values = call.tensor(2);
  const bool accumulate = call.flag(3);
  const std::vector<Tensor> indices = call.tensors(1);
  need(values.dtype() == call.tensor(0).dtype() &&
       (!accumulate || values.scalar_type() == at::kFloat));
  need_separate(call, values);
  for (const Tensor& index : indices) {
    if (index.defined()) need_separate(call, index);
  }
  const FlatIndex flat(call.tensor(0), indices);
  Tensor rows = flat.rows_of(values);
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
    scatter_sums(target, 0, index, rows);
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

// PyTorch's own choice between equal keys varies with the instruction set.
Results sort_integers(const Call& call) {
  need(at::isIntegralType(call.tensor(0).scalar_type(), true));
  const int dim = call.size() - 2;
  auto [values, positions] = call.tensor(0).sort(true, call.integer(dim), call.flag(dim + 1));
  return {values, positions};
}

bool sorts_integers_stably(const Call& call) {
  return at::isIntegralType(call.tensor(0).scalar_type(), true) && !call.is_none(1) && call.flag(1);
}

}  // namespace

void add_indexing(Table& table) {
  table.define("index_add", index_add);
  table.define("scatter_add", scatter_add);
  table.define("embedding_dense_backward", embedding_gradient);
  table.define("index_copy", index_copy, Takes::any);
  table.define("index_put _unsafe_index_put _index_put_impl_",
               {.kernel = index_put, .takes = Takes::any, .is_exact = puts_without_race});
  table.define("sort", sort_integers, Takes::any);
  table.define("sort.stable",
               {.kernel = sort_integers, .takes = Takes::any, .is_exact = sorts_integers_stably});
}

}  // namespace samebits::bridge
