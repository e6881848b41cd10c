// Sorting, order statistics and running extremes. Equal values keep their order, and an op that
// picks one of them picks the first.
#include <ATen/ops/searchsorted.h>

#include "torch/ops/keys.h"
#include "torch/support/op_registry.h"
#include "torch/support/thread_mode.h"

namespace samebits::bridge {
namespace {

Tensor stable_order(const Tensor& keys, int dim, bool descending = false) {
  return std::get<1>(keys.sort(true, dim, descending));
}

// PyTorch's own choice between equal keys varies with the instruction set.
Results sort_values(const Call& call) {
  const Tensor& x = call.tensor(0);
  const int dim = wrap_dim(call.integer(call.size() - 2), x);
  const Tensor positions = stable_order(sort_keys(x), dim, call.flag(call.size() - 1));
  return {x.gather(dim, positions), positions};
}

bool sorts_integers_stably(const Call& call) {
  return at::isIntegralType(call.tensor(0).scalar_type(), true) && !call.is_none(1) && call.flag(1);
}

Results top_values(const Call& call) {
  const Tensor& x = call.tensor(0);
  const int dim = wrap_dim(call.integer(2), x);
  const int64_t k = call.integer(1);
  const bool largest = call.flag(3);
  const int64_t length = at_least_1d(x).size(dim);
  need(x.scalar_type() != at::kBool && k >= 0 && k <= length);
  const Tensor keys = sort_keys(x);
  Tensor positions;
  if (x.dim() == 0) {
    positions = x.new_zeros({}, at::kLong);
  } else if (keys.scalar_type() == at::kLong || length > INT32_MAX) {
    positions = stable_order(keys, dim, largest).narrow(dim, 0, k).contiguous();
  } else {
    // With its position in the low half, each key is distinct, so any selection gives one answer.
    Sizes sizes(x.dim(), 1);
    sizes[dim] = length;
    const Tensor places = count_up(x, length).view(sizes);
    const Tensor distinct = (largest ? places.neg() : places).add(keys, int64_t{1} << 32);
    const Unobserved stock;
    positions = std::get<1>(distinct.topk(k, dim, largest, true));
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
    need(length() > 0);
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

Results kth_value(const Call& call) {
  const OrderStatistic lines(call.tensor(0), call.integer(2));
  const int64_t k = call.integer(1);
  need(call.tensor(0).scalar_type() != at::kBool && k >= 1 && k <= lines.length());
  need_separate(call, call.tensor(0));
  const Tensor one_each = lines.sorted().narrow(-1, 0, 1);
  return lines.at_rank(one_each.new_full(one_each.sizes(), k - 1, at::kLong), call.flag(3));
}

// The lower of the two middle values. Unless NaNs are skipped, the first of them is the median.
Results median_along(const Tensor& x, int64_t dim, bool keepdim, bool skips_nan) {
  need(x.scalar_type() != at::kBool);
  const OrderStatistic lines(x, dim);
  const Tensor nans = lines.nans();
  const Tensor middle = nans.neg().add_(lines.length() - 1).clamp_min_(0).floor_divide_(2);
  return lines.at_rank(skips_nan ? middle : middle.masked_fill(nans.gt(0), lines.length() - 1),
                       keepdim);
}

void add_median(Table& table, const std::string& name, bool skips_nan) {
  table.define_any(name, [=](const Call& call) -> Results {
    const Tensor& x = call.tensor(0);
    if (x.numel() == 0 && x.is_floating_point()) return {x.new_full({}, kNan)};
    return {median_along(x.flatten(), 0, false, skips_nan)[0]};
  });
  table.define_any(name + ".dim", [=](const Call& call) {
    return median_along(call.tensor(0), call.integer(1), call.flag(2), skips_nan);
  });
}

// The smallest of the most frequent values.
Results most_frequent(const Call& call) {
  const OrderStatistic lines(call.tensor(0), call.integer(1));
  const Tensor& keys = lines.sorted();
  const Tensor counts =
      at::searchsorted(keys, keys, false, true).sub_(at::searchsorted(keys, keys));
  return lines.at_rank(counts.argmax(-1, true), call.flag(2));
}

Kernel running_extreme(bool largest) {
  return [=](const Call& call) -> Results {
    const Tensor& x = call.tensor(0);
    const int dim = wrap_dim(call.integer(1), x);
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

Results running_log_sum(const Call& call) {
  const Tensor& x = call.floating(0);
  const int dim = wrap_dim(call.integer(1), x);
  const Tensor lines = at_least_1d(x).transpose(dim, -1);
  const Tensor rows = allocate_as(x, lines.sizes(), at::kDouble).copy_(lines);
  const int64_t length = std::max<int64_t>(rows.size(-1), 1);
  for_each(device(), rows.numel() / length, 64 * length,
           RunningLogSum{length, out<double>(rows).data});
  return {allocate(x, x.sizes()).copy_(rows.transpose(dim, -1).reshape(x.sizes()))};
}

}  // namespace

void add_sorting(Table& table) {
  table.define_any("sort", sort_values);
  table.define("sort.stable",
               {.kernel = sort_values, .takes = Takes::any, .is_exact = sorts_integers_stably});
  table.define_any("topk", top_values);
  table.define_any("kthvalue", kth_value);
  table.define_any("mode", most_frequent);
  add_median(table, "median", false);
  add_median(table, "nanmedian", true);
  table.define_any("cummax", running_extreme(true));
  table.define_any("cummin", running_extreme(false));
  table.define_floating("logcumsumexp _logcumsumexp", running_log_sum);
}

}  // namespace samebits::bridge
