// Sorting, order statistics and running extremes. Equal values keep their order, and an op that
// picks one of them picks the first.
#include <ATen/ops/searchsorted.h>

#include "composite/pointwise.h"
#include "torch/ops/keys.h"
#include "torch/support/op_registry.h"
#include "torch/support/thread_mode.h"

namespace samebits::bridge {
namespace {

void decline_bool(const Tensor& x) { decline_type_unless(x.scalar_type() != at::kBool, at::kBool); }

Tensor stable_order(const Tensor& keys, int dim, bool descending = false) {
  return std::get<1>(keys.sort(true, dim, descending));
}

// PyTorch's own choice between equal keys varies with the instruction set.
Results sort_values(const Tensor& x, bool /*stable*/, int64_t given_dim, bool descending) {
  const int dim = wrap_dim(given_dim, x);
  const Tensor positions = stable_order(sort_keys(x), dim, descending);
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
// PyTorch's selection varies only among equal keys, and so stands unless they cross the cut.
Tensor select_top(const Tensor& keys, int64_t k, int dim, bool largest) {
  const auto [best, positions] = [&] {
    const Unobserved stock;
    return keys.topk(k + 1, dim, largest, true);
  }();
  const Tensor cut = best.narrow(dim, k - 1, 1);
  if (keys.is_cpu() && !cut.eq(best.narrow(dim, k, 1)).any().item<bool>()) {
    return positions.narrow(dim, 0, k);
  }
  const Tensor sides = keys.gt(cut).to(at::kChar).sub_(keys.lt(cut).to(at::kChar));
  return top_of_narrow_keys(sides, k, dim, largest);
}

Results top_values(const Tensor& x, int64_t k, int64_t given_dim, bool largest) {
  const int dim = wrap_dim(given_dim, x);
  const int64_t length = at_least_1d(x).size(dim);
  decline_bool(x);
  decline_unless(k >= 0 && k <= length, "k between 0 and the length");
  const Tensor keys = sort_keys(x);
  Tensor positions;
  if (x.dim() == 0) {
    positions = x.new_zeros({}, at::kLong);
  } else if (keys.scalar_type() != at::kLong && length <= INT32_MAX) {
    positions = top_of_narrow_keys(keys, k, dim, largest);
  } else if (k == 0 || 4 * k > length || length > INT32_MAX) {
    positions = stable_order(keys, dim, largest).narrow(dim, 0, k).contiguous();
  } else {
    const Tensor chosen = std::get<0>(select_top(keys, k, dim, largest).sort(true, dim, false));
    positions = chosen.gather(dim, stable_order(keys.gather(dim, chosen), dim, largest));
  }
  return {x.gather(dim, positions), positions};
}

// Chooses one value from each line, as a position in the line's sorted keys.
class OrderStatistic {
 public:
  OrderStatistic(const Tensor& x, int64_t dim)
      : dim_(wrap_dim(dim, x)),
        is_scalar_(x.dim() == 0),
        lines_(at_least_1d(x).transpose(dim_, -1)) {
    decline_unless(length() > 0, "a dimension that is not empty");
    std::tie(sorted_, order_) = sort_keys(lines_).contiguous().sort(true, -1, false);
  }

  int64_t length() const { return lines_.size(-1); }
  const Tensor& sorted() const { return sorted_; }
  Tensor nans() const { return lines_.isnan().sum(-1, true); }

  Results at_rank(const Tensor& ranks, bool keepdim) const {
    const Tensor positions =
        order_.gather(-1, at::searchsorted(sorted_, sorted_.gather(-1, ranks)));
    Results results{lines_.gather(-1, positions), positions};
    for (Tensor& result : results) {
      result = result.transpose(dim_, -1);
      result = (keepdim && !is_scalar_ ? result : result.squeeze(dim_)).contiguous();
    }
    return results;
  }

 private:
  int dim_;
  bool is_scalar_;
  Tensor lines_;
  Tensor sorted_;
  Tensor order_;
};

Results kth_value(const Call& call, const Tensor& x, int64_t k, int64_t dim, bool keepdim) {
  const OrderStatistic lines(x, dim);
  decline_bool(x);
  decline_unless(k >= 1 && k <= lines.length(), "k between 1 and the length");
  decline_if_overlapping(call, x);
  const Tensor one_each = lines.sorted().narrow(-1, 0, 1);
  return lines.at_rank(one_each.new_full(one_each.sizes(), k - 1, at::kLong), keepdim);
}

// The lower of the two middle values. Unless NaNs are skipped, the first of them is the median.
Results median_along(const Tensor& x, int64_t dim, bool keepdim, bool skips_nan) {
  decline_bool(x);
  const OrderStatistic lines(x, dim);
  const Tensor nans = lines.nans();
  const Tensor middle = nans.neg().add_(lines.length() - 1).clamp_min_(0).floor_divide_(2);
  return lines.at_rank(skips_nan ? middle : middle.masked_fill(nans.gt(0), lines.length() - 1),
                       keepdim);
}

void define_median(OpRegistry& registry, const std::string& name, bool skips_nan) {
  registry.define(name + "(self)", [=](const Tensor& x) {
    if (x.numel() == 0 && x.is_floating_point()) return x.new_full({}, kNan);
    return median_along(x.flatten(), 0, false, skips_nan)[0];
  });
  registry.define(name + ".dim(self, dim, keepdim)",
                  [=](const Tensor& x, int64_t dim, bool keepdim) {
                    return median_along(x, dim, keepdim, skips_nan);
                  });
}

// The smallest of the most frequent values.
Results most_frequent(const Tensor& x, int64_t dim, bool keepdim) {
  const OrderStatistic lines(x, dim);
  const Tensor& keys = lines.sorted();
  const Tensor counts =
      at::searchsorted(keys, keys, false, true).sub_(at::searchsorted(keys, keys));
  return lines.at_rank(counts.argmax(-1, true), keepdim);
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
  registry.define("mode(self, dim, keepdim)", most_frequent);
  define_median(registry, "median", false);
  define_median(registry, "nanmedian", true);
  registry.define("cummax(self, dim)", running_extreme(true));
  registry.define("cummin(self, dim)", running_extreme(false));
  registry.define_floating("logcumsumexp _logcumsumexp(self, dim)", running_log_sum);
});

}  // namespace
}  // namespace samebits::bridge
