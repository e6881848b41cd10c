// Searching, distinct values and hashing, for floats. PyTorch's integer kernels do the work.
#include <ATen/ops/bucketize.h>
#include <ATen/ops/hash_tensor.h>
#include <ATen/ops/isin.h>
#include <ATen/ops/result_type.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/unique_consecutive.h>
#include <ATen/ops/unique_dim.h>

#include "torch/support/op_registry.h"
#include "torch/support/ordering.h"
#include "torch/support/pointwise.h"

namespace samebits::bridge {
namespace {

// Two arguments, of which one may be a number, in their common floating-point type.
std::pair<Tensor, Tensor> promoted_pair(const Argument& a, const Argument& b) {
  const at::ScalarType type = !a.tensor.defined()   ? at::result_type(a.number, b.tensor)
                              : !b.tensor.defined() ? at::result_type(a.tensor, b.number)
                                                    : at::result_type(a.tensor, b.tensor);
  decline_type_unless(at::isFloatingType(type), type);
  const auto converted = [&](const Argument& x, const Argument& other) {
    return (x.tensor.defined() ? x.tensor : other.tensor.new_full({}, x.number, at::kDouble))
        .to(type);
  };
  return {converted(a, b), converted(b, a)};
}

Tensor search_sorted(const Argument& given_sequence, const Argument& given_values, bool out_int32,
                     bool right, std::optional<std::string_view> side,
                     const std::optional<Tensor>& sorter) {
  const std::pair<Tensor, Tensor> pair = promoted_pair(given_sequence, given_values);
  const Tensor& sequence = pair.first;
  const Tensor& values = pair.second;
  const bool has_plain_side = !side.has_value() || side == "right" || (side == "left" && !right);
  const bool rows_match =
      sequence.dim() == 1 ||
      (sequence.dim() == values.dim() && values.dim() > 1 &&
       sequence.sizes().slice(0, values.dim() - 1) == values.sizes().slice(0, values.dim() - 1));
  // With few values, making a key of every element of the sequence would be most of the work.
  if (!has_plain_side || !rows_match || sorter.has_value() || out_int32 ||
      sequence.device() != values.device() || values.numel() >= sequence.numel()) {
    return at::searchsorted(sort_keys(sequence), sort_keys(values), out_int32, right, side, sorter);
  }
  const Tensor rows = widened(sequence).contiguous();
  const Tensor wanted = widened(values).contiguous();
  Tensor positions = allocate_as(values, values.sizes(), at::kLong);
  with_real_type(rows, [&]<class T>(T) {
    for_each(device(), values.numel(), 128,
             SearchSorted<T>{in<T>(rows).data, rows.size(-1), in<T>(wanted).data,
                             rows.dim() == 1 ? values.numel() : values.size(-1),
                             right || side == "right", out<int64_t>(positions).data});
  });
  return positions;
}

Tensor find_buckets(const Argument& given_values, const Argument& given_boundaries, bool out_int32,
                    bool right) {
  const auto [values, boundaries] = promoted_pair(given_values, given_boundaries);
  return at::bucketize(sort_keys(values), sort_keys(boundaries), out_int32, right);
}

Tensor find_members(const Argument& elements, const Argument& test_elements, bool invert) {
  const auto [values, members] = promoted_pair(elements, test_elements);
  const Tensor found =
      at::isin(sort_keys(values), sort_keys(members)).logical_and_(values.eq(values));
  return invert ? found.logical_not_() : found;
}

// `find(keys)` gives the distinct keys, the inverse and the counts. The values are the first
// occurrences along `dim`. No NaN equals another.
template <class Find>
Results distinct_slices_by(const Tensor& x, int64_t dim, Find find) {
  decline_unless_floating(x);
  const Tensor numbers = count_up(x, x.numel()).view(x.sizes());
  const auto [keys, inverse, counts] =
      find(sort_keys(x).add(at_least_1d(numbers.mul(x.isnan()))).view(x.sizes()));
  if (x.numel() == 0) return {x.new_empty(keys.sizes()), inverse, counts};
  const Tensor backwards = inverse.flatten().flip(0);
  const Tensor firsts = numbers.new_zeros({keys.size(dim)})
                            .scatter_(0, backwards, count_up(x, backwards.numel()).flip(0));
  return {x.index_select(dim, firsts), inverse, counts};
}

// The first value of each run of equal ones in a vector, each value's run, and the runs' lengths.
Results runs_of(const Tensor& values, bool return_inverse, bool return_counts) {
  decline_unless_floating(values);
  const Tensor is_first = values.new_ones(values.sizes(), at::kBool);
  is_first.slice(0, 1).copy_(values.slice(0, 1).ne(values.slice(0, 0, -1)));
  const Tensor firsts = is_first.nonzero().squeeze(1);
  return {values.gather(0, firsts),
          return_inverse ? is_first.cumsum(0).sub_(1) : firsts.new_empty({0}),
          return_counts ? firsts.diff(1, 0, {}, firsts.new_full({1}, values.numel()))
                        : firsts.new_empty({0})};
}

// Each is the first occurrence, since the order is stable.
Results distinct_elements(const Tensor& x, bool return_inverse, bool return_counts) {
  decline_unless_floating(x);
  const Tensor order = stable_order(x.flatten(), 0);
  Results results = runs_of(x.flatten().gather(0, order), return_inverse, return_counts);
  if (return_inverse) results[1] = order.scatter(0, order, results[1]).view(x.sizes());
  return results;
}

Results distinct_slices(const Tensor& x, int64_t dim) {
  return distinct_slices_by(
      x, dim, [&](const Tensor& keys) { return at::unique_dim(keys, dim, true, true, true); });
}

Results distinct_runs(const Tensor& x, bool return_inverse, bool return_counts,
                      std::optional<int64_t> dim) {
  if (dim.has_value() && !(x.dim() == 1 && dim == 0)) {
    return distinct_slices_by(x, *dim, [&](const Tensor& keys) {
      return at::unique_consecutive(keys, true, return_counts, dim);
    });
  }
  Results results = runs_of(x.flatten(), return_inverse, return_counts);
  if (return_inverse) results[1] = results[1].view(x.sizes());
  return results;
}

// All NaNs hash alike, since processors give them different bits.
Tensor hash_floats(const Tensor& x, const Sizes& dims, bool keepdim, int64_t mode) {
  const Tensor wide = allocate_as(checked_floating(x), x.sizes(), at::kDouble).copy_(x);
  compute(Function::nan_to_num, {wide, kNan, HUGE_VAL, -HUGE_VAL}, wide);
  return at::hash_tensor(wide.view(at::kLong), dims, keepdim, mode);
}

const OpModule kSearchingOps([](OpRegistry& registry) {
  registry.define(
      "searchsorted.Tensor searchsorted.Scalar(sorted_sequence, self, out_int32, right, side, "
      "sorter)",
      search_sorted);
  registry.define("bucketize.Tensor bucketize.Scalar(self, boundaries, out_int32, right)",
                  find_buckets);
  registry.define(
      "isin.Tensor_Tensor isin.Tensor_Scalar isin.Scalar_Tensor(elements|element, "
      "test_elements|test_element, invert; assume_unique)",
      find_members);
  registry.define("_unique2(self, return_inverse, return_counts; sorted)", distinct_elements);
  registry.define("_unique(self, return_inverse; sorted)",
                  [](const Tensor& x, bool return_inverse) {
                    Results results = distinct_elements(x, return_inverse, false);
                    results.pop_back();
                    return results;
                  });
  registry.define("unique_dim(self, dim; sorted, return_inverse, return_counts)", distinct_slices);
  registry.define("unique_consecutive(self, return_inverse, return_counts, dim)", distinct_runs);
  registry.define("hash_tensor(self, dim, keepdim, mode)", hash_floats);
});

}  // namespace
}  // namespace samebits::bridge
