#include "torch/support/scatter.h"

#include "composite/grouping.h"
#include "torch/support/floating.h"

namespace samebits::bridge {

void check_index_type(const Tensor& index) {
  decline_unless(index.scalar_type() == at::kLong || index.scalar_type() == at::kInt,
                 "int32 or int64 indices");
}

NamedFold::NamedFold(std::string_view name) : averages(name == "mean") {
  if (name == "prod" || name == "multiply") {
    fold = Fold::product;
    identity = 1;
  } else if (name == "amax" || name == "max") {
    fold = Fold::maximum;
    identity = -HUGE_VAL;
  } else if (name == "amin" || name == "min") {
    fold = Fold::minimum;
    identity = HUGE_VAL;
  } else {
    decline_unless(name == "sum" || name == "add" || averages, "a reduction that PyTorch knows");
  }
}

void scatter_fold(Fold fold, const Tensor& target, int dim, const Tensor& index,
                  const Tensor& source, double scale, bool checks_indices) {
  // Trailing dimensions that are contiguous on both sides and share an index make a row.
  int64_t width = 1;
  uint32_t line_dims = ~(1U << dim);
  Tensor chosen = index;
  for (int64_t d = target.dim() - 1; d > dim; --d) {
    const bool in_row =
        target.stride(d) == width && source.stride(d) == width && index.stride(d) == 0;
    if (target.size(d) != 1 && !in_row) break;
    width *= target.size(d);
    line_dims &= ~(1U << d);
  }
  const auto lines = [&]<class T>(const View<T>& view) {
    return Lines<T>{view.data, view.layout.subset(line_dims), {view.layout[dim]}};
  };
  if (fold == Fold::sum) {
    return with_real_type(target, [&]<class T>(T) {
      device().run(ScatterArgs<T>{lines(out<T>(target)), lines(in<T>(source)),
                                  lines(in<int64_t>(index)), width, static_cast<T>(scale),
                                  checks_indices});
    });
  }
  if (source.numel() == 0) return;
  if (fold != Fold::product && target.is_cpu()) {
    return with_real_type(target, [&]<class T>(T) {
      const ExtremeScatter<T> body{fold == Fold::maximum, lines(out<T>(target)),
                                   lines(in<T>(source)), lines(in<int64_t>(index)), width};
      for_each(device(), body.out.lines.count(), 4 * source.size(dim) * width, body);
    });
  }
  for (int64_t d = target.dim() - 1; d > dim && (line_dims >> d & 1) == 0; --d)
    chosen = chosen.select(d, 0);
  const auto order = chosen.movedim(dim, -1).sort(true, -1, false);
  const Tensor sorted = std::get<0>(order).contiguous();
  const Tensor positions = std::get<1>(order).contiguous();
  with_real_type(target, [&]<class T>(T) {
    for_each(device(), source.numel(), 16,
             SortedScatter<T>{fold, lines(out<T>(target)), lines(in<T>(source)),
                              in<int64_t>(sorted).data, in<int64_t>(positions).data, width});
  });
}

Tensor weighted_row_sums(const Tensor& bounds, const Tensor& rows, const Tensor& weights,
                         const Tensor& table) {
  const Tensor parts[] = {bounds.contiguous(), rows.contiguous(), contiguous_if_defined(weights),
                          table.contiguous()};
  Tensor sums = allocate(table, {bounds.numel() - 1, table.size(1)});
  with_real_type(table, [&]<class T>(T) {
    const WeightedRowSums<T> body{
        in<int64_t>(parts[0]).data, in<int64_t>(parts[1]).data, rows.numel(),
        in<T>(parts[2]).data,       in<T>(parts[3]).data,       table.size(1),
        out<T>(sums).data};
    for_each(device(), sums.size(0) * body.strips(), 16 * (1 + rows.numel() / bounds.numel()),
             body);
  });
  return sums;
}

Tensor weighted_row_scatter(const Tensor& index, int64_t count, const Tensor& rows,
                            const Tensor& weights, const Tensor& table) {
  const Tensor parts[] = {index.contiguous(), rows.contiguous(), contiguous_if_defined(weights)};
  const Tensor bounds = allocate(rows, {count + 1});
  const Tensor grouped_rows = allocate(rows, rows.sizes());
  const Tensor grouped_weights = weights.defined() ? allocate(weights, weights.sizes()) : weights;
  with_real_type(table, [&]<class T>(T) {
    composite::group_terms<T>({in<int64_t>(parts[0]).data, static_cast<std::size_t>(index.numel())},
                              {out<int64_t>(bounds).data, static_cast<std::size_t>(count + 1)},
                              in<int64_t>(parts[1]).data, in<T>(parts[2]).data,
                              out<int64_t>(grouped_rows).data, out<T>(grouped_weights).data);
  });
  return weighted_row_sums(bounds, grouped_rows, grouped_weights, table);
}

Tensor checked_index(const Tensor& index, int64_t low, int64_t end) {
  check_index_type(index);
  Tensor wide = index.to(at::kLong);
  check_index_range(wide, low, end);
  return wide;
}

Tensor wrapped_index(const Tensor& index, int64_t size) {
  if (!index.is_cuda() || index.numel() == 0) {
    const Tensor wide = checked_index(index, -size, size);
    return wide.numel() > 0 ? wide.add(wide.lt(0), size) : wide;
  }
  check_index_type(index);
  Tensor wrapped = allocate_as(index, index.sizes(), at::kLong);
  DeviceScope::gpu()->assert_within(in<int64_t>(index.to(at::kLong)), -size, size,
                                    out<int64_t>(wrapped).data);
  return wrapped;
}

Tensor spread_index(const Tensor& index, int dim, const Tensor& source) {
  Sizes sizes(source.dim(), 1);
  sizes[dim] = index.numel();
  return index.reshape(sizes).expand(source.sizes());
}

Tensor occurrences(const Tensor& index, int64_t count) {
  return index.new_zeros({count}).scatter_add_(0, index, index.new_ones({}).expand(index.sizes()));
}

Tensor first_largest(const Tensor& rows, const Tensor& group_of, int64_t groups) {
  const int64_t count = rows.size(0);
  // The row after the last group takes what is dropped.
  const Tensor index = spread_index(group_of.masked_fill(group_of.lt(0), groups), 0, rows);
  const Tensor maxima = rows.new_full({groups + 1, rows.size(1)}, -HUGE_VAL);
  scatter_fold(Fold::maximum, maxima, 0, index, rows);
  const Tensor wins = rows.eq(maxima.gather(0, index)).logical_or_(rows.isnan());
  const Tensor candidates = count_up(rows, count).unsqueeze(1).where(wins, count);
  return index.new_full(maxima.sizes(), count)
      .scatter_reduce_(0, index, candidates, "amin")
      .narrow(0, 0, groups);
}

Slices::Slices(const Call& call, const SliceArguments& given, bool sums)
    : dim(wrap_dim(given.dim, given.self)), source(at_least_1d(given.source)) {
  const Tensor self = at_least_1d(given.self);
  decline_unless(given.index.dim() <= 1, "an index with one dimension");
  decline_unless(source.dim() == self.dim() && source.dtype() == self.dtype(),
                 "a source of the target's rank and type");
  for (int d = 0; d < self.dim(); ++d) {
    decline_unless(source.size(d) == (d == dim ? given.index.numel() : self.size(d)),
                   "one slice of the target's shape for each index");
  }
  decline_if_overlapping(call, source);
  decline_if_overlapping(call, given.index);
  kernel_checks_indices = sums && self.is_cuda() && self.scalar_type() == at::kFloat &&
                          self.numel() > 0 && given.index.scalar_type() == at::kLong;
  index = kernel_checks_indices ? given.index : checked_index(given.index, 0, self.size(dim));
}

}  // namespace samebits::bridge
