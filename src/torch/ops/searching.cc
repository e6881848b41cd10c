// Searching, distinct values and counting, for floats. PyTorch's integer kernels do the work.
#include <ATen/ops/_unique2.h>
#include <ATen/ops/bucketize.h>
#include <ATen/ops/isin.h>
#include <ATen/ops/result_type.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/unique_consecutive.h>
#include <ATen/ops/unique_dim.h>

#include "torch/ops/keys.h"
#include "torch/support/scatter.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// The first two arguments, of which one may be a number, in their common floating-point type.
std::pair<Tensor, Tensor> promoted_pair(const Call& call) {
  const at::ScalarType type = !call.is_tensor(0) ? at::result_type(call.scalar(0), call.tensor(1))
                              : !call.is_tensor(1)
                                  ? at::result_type(call.tensor(0), call.scalar(1))
                                  : at::result_type(call.tensor(0), call.tensor(1));
  need(at::isFloatingType(type));
  const auto converted = [&](int i) {
    return (call.is_tensor(i) ? call.tensor(i)
                              : call.tensor(1 - i).new_full({}, call.scalar(i), at::kDouble))
        .to(type);
  };
  return {converted(0), converted(1)};
}

Results search_sorted(const Call& call) {
  const auto [sequence, values] = promoted_pair(call);
  const auto side = call.is_none(4) ? std::nullopt : std::optional(call.text(4));
  const auto sorter = call.is_none(5) ? std::nullopt : std::optional(call.tensor(5));
  return {at::searchsorted(sort_keys(sequence), sort_keys(values), call.flag(2), call.flag(3), side,
                           sorter)};
}

Results find_buckets(const Call& call) {
  const auto [values, boundaries] = promoted_pair(call);
  return {at::bucketize(sort_keys(values), sort_keys(boundaries), call.flag(2), call.flag(3))};
}

Results find_members(const Call& call) {
  const auto [values, members] = promoted_pair(call);
  const Tensor found =
      at::isin(sort_keys(values), sort_keys(members)).logical_and_(values.eq(values));
  return {call.flag(3) ? found.logical_not_() : found};
}

// `find(keys)` gives the distinct keys, the inverse and the counts. The values are the first
// occurrences along `dim`, or in the flattened tensor. No NaN equals another.
template <class Find>
Results distinct_values(const Tensor& x, std::optional<int64_t> dim, bool with_inverse, Find find) {
  need(x.is_floating_point());
  const Tensor numbers = count_up(x, x.numel()).view(x.sizes());
  const auto [keys, inverse, counts] =
      find(sort_keys(x).add(at_least_1d(numbers.mul(x.isnan()))).view(x.sizes()));
  const Tensor none = numbers.new_empty({0});
  if (x.numel() == 0) return {x.new_empty(keys.sizes()), with_inverse ? inverse : none, counts};
  const Tensor backwards = inverse.flatten().flip(0);
  const Tensor firsts = numbers.new_zeros({keys.size(dim.value_or(0))})
                            .scatter_(0, backwards, count_up(x, backwards.numel()).flip(0));
  return {(dim.has_value() ? x : x.flatten()).index_select(dim.value_or(0), firsts),
          with_inverse ? inverse : none, counts};
}

void add_distinct_values(Table& table) {
  const auto everywhere = [](const Call& call, bool with_counts) {
    return distinct_values(call.tensor(0), {}, call.flag(2), [&](const Tensor& keys) {
      return at::_unique2(keys, true, true, with_counts);
    });
  };
  table.define_any("_unique2", [=](const Call& call) { return everywhere(call, call.flag(3)); });
  table.define_any("_unique", [=](const Call& call) {
    Results results = everywhere(call, false);
    results.pop_back();
    return results;
  });
  table.define_any("unique_dim", [](const Call& call) {
    return distinct_values(call.tensor(0), call.integer(1), true, [&](const Tensor& keys) {
      return at::unique_dim(keys, call.integer(1), true, true, true);
    });
  });
  table.define_any("unique_consecutive", [](const Call& call) {
    const bool whole = call.is_none(3) || (call.tensor(0).dim() == 1 && call.integer(3) == 0);
    const auto dim = whole ? std::nullopt : std::optional(call.integer(3));
    return distinct_values(call.tensor(0), dim, call.flag(1) || !whole, [&](const Tensor& keys) {
      return at::unique_consecutive(keys, true, call.flag(2), dim);
    });
  });
}

Results count_in_bins(const Call& call) {
  const Tensor x = call.floating(0).flatten();
  const int64_t bins = call.integer(1);
  double low = call.real(2);
  double high = call.real(3);
  if (low == high && x.numel() > 0) {
    low = x.min().item<double>();
    high = x.max().item<double>();
  }
  if (low == high) {
    low -= 1;
    high += 1;
  }
  need(bins > 0 && std::isfinite(low) && std::isfinite(high) && low < high);
  const Tensor width = x.new_full({}, high).sub_(low);
  const Tensor bin = x.sub(low).mul_(bins).div_(width).to(at::kLong).clamp_(0, bins - 1);
  const Tensor outside = x.ge(low).logical_and_(x.le(high)).logical_not_();
  return {occurrences(bin.masked_fill_(outside, bins), bins + 1)
              .narrow(0, 0, bins)
              .to(x.scalar_type())};
}

// Only PyTorch's CUDA kernel takes them, and it finds their bins by integer division.
bool counts_integers(const Call& call) {
  return at::isIntegralType(call.tensor(0).scalar_type(), /*includeBool=*/false);
}

Results weigh_bins(const Call& call) {
  const Tensor& bins = call.tensor(0);
  need(!call.is_none(1) && call.tensor(1).sizes() == bins.sizes() && bins.numel() > 0);
  const Tensor& given = call.tensor(1);
  const Tensor weights = given.scalar_type() == at::kFloat ? given : given.to(at::kDouble);
  const Tensor sums = weights.new_zeros(bins.bincount({}, call.integer(2)).sizes());
  scatter_fold(Fold::sum, sums, 0, bins.to(at::kLong), weights);
  return {sums};
}

// Integer weights too are added as floats.
bool has_no_weights(const Call& call) { return call.is_none(1) || call.tensor(0).numel() == 0; }

}  // namespace

void add_searching(Table& table) {
  table.define_any("searchsorted.Tensor searchsorted.Scalar", search_sorted);
  table.define_any("bucketize.Tensor bucketize.Scalar", find_buckets);
  table.define_any("isin.Tensor_Tensor isin.Tensor_Scalar isin.Scalar_Tensor", find_members);
  add_distinct_values(table);
  table.define("histc",
               {.kernel = count_in_bins, .takes = Takes::floating, .is_exact = counts_integers});
  table.define("bincount", {.kernel = weigh_bins, .takes = Takes::any, .is_exact = has_no_weights});
}

}  // namespace samebits::bridge
