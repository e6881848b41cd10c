// Sorting, order statistics and running extremes. Equal values keep their order, and an op that
// picks one of them picks the first.
#include <ATen/ops/searchsorted.h>

#include "composite/pointwise.h"
#include "torch/support/op_registry.h"
#include "torch/support/ordering.h"
#include "torch/support/thread_mode.h"

namespace samebits::bridge {
namespace {

void decline_bool(const Tensor& x) { decline_type_unless(x.scalar_type() != at::kBool, at::kBool); }

// PyTorch's own choice between equal keys varies with the instruction set.
Results sort_values(const Tensor& x, bool /*stable*/, int64_t given_dim, bool descending) {
  const int dim = wrap_dim(given_dim, x);
  const Tensor positions = stable_order(x, dim, descending);
  return {x.gather(dim, positions), positions};
}

bool sorts_integers_stably(const Tensor& x, bool stable) {
  return at::isIntegralType(x.scalar_type(), true) && stable;
}

// For keys below 2^31 in size. With its position in the low half, each key is distinct, so any
// selection gives one answer.
Tensor top_of_narrow_keys(const Tensor& keys, int64_t k, int dim, bool largest) {
  Sizes sizes(keys.dim(), 1);
  sizes[dim] = keys.size(dim);
  const Tensor places = count_up(keys, keys.size(dim)).view(sizes);
  const Tensor distinct = (largest ? places.neg() : places).add(keys, int64_t{1} << 32);
  const Unobserved stock;
  return std::get<1>(distinct.topk(k, dim, largest, true));
}

// The first k positions of the stable order, in any order, for k between 0 and the length.
// PyTorch's selection varies only among equal keys, so it finds the key at the cut.
Tensor select_top(const Tensor& keys, int64_t k, int dim, bool largest) {
  const Tensor cut = [&] {
    const Unobserved stock;
    return std::get<0>(keys.topk(k, dim, largest, true)).narrow(dim, k - 1, 1);
  }();
  const Tensor sides = keys.gt(cut).to(at::kChar).sub_(keys.lt(cut).to(at::kChar));
  return top_of_narrow_keys(sides, k, dim, largest);
}

Tensor top_positions(const Tensor& x, int64_t k, int dim, bool largest) {
  if (x.dim() == 0) return x.new_zeros({}, at::kLong);
  if (Tensor first = try_first_in_order(x, dim, largest, k); first.defined()) return first;
  const Tensor keys = sort_keys(x);
  const int64_t length = x.size(dim);
  if (keys.scalar_type() != at::kLong && length <= INT32_MAX) {
    return top_of_narrow_keys(keys, k, dim, largest);
  }
  if (k == 0 || 4 * k > length || length > INT32_MAX) {
    return stable_order(keys, dim, largest).narrow(dim, 0, k).contiguous();
  }
  const Tensor chosen = std::get<0>(select_top(keys, k, dim, largest).sort(true, dim, false));
  return chosen.gather(dim, stable_order(keys.gather(dim, chosen), dim, largest));
}

Results top_values(const Tensor& x, int64_t k, int64_t given_dim, bool largest) {
  const int dim = wrap_dim(given_dim, x);
  decline_bool(x);
  decline_unknown_type(x.scalar_type());
  decline_unless(k >= 0 && k <= at_least_1d(x).size(dim), "k between 0 and the length");
  const Tensor positions = top_positions(x, k, dim, largest);
  return {x.gather(dim, positions), positions};
}

// Where each line's statistic lies among its sorted keys.
Tensor ranks_of(const Tensor& lines, const Tensor& sorted, Statistic statistic, int64_t rank) {
  if (statistic == Statistic::rank) {
    return sorted.new_full(sorted.narrow(-1, 0, 1).sizes(), rank, at::kLong);
  }
  if (statistic == Statistic::mode) {
    return at::searchsorted(sorted, sorted, false, true)
        .sub_(at::searchsorted(sorted, sorted))
        .argmax(-1, true);
  }
  const int64_t last = lines.size(-1) - 1;
  const Tensor nans = lines.isnan().sum(-1, true);
  const Tensor middle = nans.neg().add_(last).clamp_min_(0).floor_divide_(2);
  return statistic == Statistic::median ? middle.masked_fill(nans.gt(0), last) : middle;
}

// One value from each line, and its first position.
Results order_statistic(const Tensor& x, int64_t given_dim, bool keepdim, Statistic statistic,
                        int64_t rank = 0) {
  const int dim = wrap_dim(given_dim, x);
  const Tensor lines = at_least_1d(x).transpose(dim, -1);
  if (statistic != Statistic::mode) decline_bool(x);
  decline_unless(lines.size(-1) > 0, "a dimension that is not empty");
  decline_unless(rank >= 0 && rank < lines.size(-1), "k between 1 and the length");
  Tensor positions = try_statistic(lines, statistic, rank);
  if (!positions.defined()) {
    const auto [sorted, order] = sort_keys(lines).contiguous().sort(true, -1, false);
    const Tensor keys = sorted.gather(-1, ranks_of(lines, sorted, statistic, rank));
    positions = order.gather(-1, at::searchsorted(sorted, keys));
  }
  Results results{lines.gather(-1, positions), positions};
  for (Tensor& result : results) {
    result = result.transpose(dim, -1);
    result = (keepdim && x.dim() > 0 ? result : result.squeeze(dim)).contiguous();
  }
  return results;
}

Results kth_value(const Call& call, const Tensor& x, int64_t k, int64_t dim, bool keepdim) {
  decline_if_overlapping(call, x);
  return order_statistic(x, dim, keepdim, Statistic::rank, std::max<int64_t>(k, 0) - 1);
}

Kernel statistic_along(Statistic statistic) {
  return [=](const Tensor& x, int64_t dim, bool keepdim) {
    return order_statistic(x, dim, keepdim, statistic);
  };
}

void define_median(OpRegistry& registry, const std::string& name, Statistic median) {
  registry.define(name + "(self)", [=](const Tensor& x) {
    if (x.numel() == 0 && x.is_floating_point()) return x.new_full({}, kNan);
    return order_statistic(x.flatten(), 0, false, median)[0];
  });
  registry.define(name + ".dim(self, dim, keepdim)", statistic_along(median));
}

Kernel running_extreme(bool largest) {
  return [=](const Tensor& x, int64_t given_dim) -> Results {
    const int dim = wrap_dim(given_dim, x);
    // Integers are exact in float64 once they are replaced by their ranks.
    Tensor rows = at_least_1d(x).transpose(dim, -1).contiguous();
    if (!x.is_floating_point()) {
      const Tensor keys = sort_keys(rows);
      rows = at::searchsorted(std::get<0>(keys.sort(true, -1, false)), keys).to(at::kDouble);
    }
    rows = widened(rows);
    Tensor positions = allocate_as(rows, rows.sizes(), at::kLong);
    const int64_t length = std::max<int64_t>(rows.size(-1), 1);
    with_real_type(rows, [&]<class T>(T) {
      for_each(device(), rows.numel() / length, length,
               RunningExtreme<T>{largest, length, in<T>(rows).data, out<int64_t>(positions).data});
    });
    positions = positions.transpose(dim, -1).contiguous().view(x.sizes());
    return {x.gather(dim, positions), positions};
  };
}

Results running_log_sum(const RealTensor& x, int64_t given_dim) {
  const int dim = wrap_dim(given_dim, x);
  const Tensor lines = at_least_1d(x).transpose(dim, -1);
  const int64_t length = std::max<int64_t>(lines.size(-1), 1);
  const int64_t count = lines.numel() / length;
  // Each step needs the last, so vectors can only run across lines.
  const bool is_across = x.is_cpu() && count >= 16;
  const Tensor rows = is_across ? allocate_as(x, {length, count}, at::kDouble).t()
                                : allocate_as(x, {count, length}, at::kDouble);
  rows.copy_(lines.reshape({count, length}));
  const Output<double> sums = out<double>(rows);
  for (int64_t i = 1; is_across && i < length; ++i) {
    composite::map(device(), Function::logaddexp, sums.narrow(1, i, 1),
                   {sums.narrow(1, i - 1, 1), sums.narrow(1, i, 1)});
  }
  if (!is_across) for_each(device(), count, 64 * length, RunningLogSum{length, sums.data});
  const Tensor result = rows.reshape(lines.sizes()).transpose(dim, -1);
  return {allocate(x, x.sizes()).copy_(result.reshape(x.sizes()))};
}

const OpModule kSortingOps([](OpRegistry& registry) {
  registry.define("sort(self, stable?, dim, descending)", sort_values);
  registry.define("sort.stable(self, stable, dim, descending)",
                  {.kernel = sort_values, .is_exact = sorts_integers_stably});
  registry.define("topk(self, k, dim, largest; sorted)", top_values);
  registry.define("kthvalue(self, k, dim, keepdim)", kth_value);
  registry.define("mode(self, dim, keepdim)", statistic_along(Statistic::mode));
  define_median(registry, "median", Statistic::median);
  define_median(registry, "nanmedian", Statistic::median_of_numbers);
  registry.define("cummax(self, dim)", running_extreme(true));
  registry.define("cummin(self, dim)", running_extreme(false));
  registry.define_floating("logcumsumexp _logcumsumexp(self, dim)", running_log_sum);
});

}  // namespace
}  // namespace samebits::bridge
