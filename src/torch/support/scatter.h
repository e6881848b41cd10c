// Combining terms into the destinations that an index chooses.
#pragma once

#include "spec/scatter.h"
#include "torch/support/parameters.h"

namespace samebits::bridge {

// The reduction that an op's string names. Declines a name that PyTorch does not know.
struct NamedFold {
  explicit NamedFold(std::string_view name);

  Fold fold = Fold::sum;
  double identity = 0;
  bool averages;
};

// Updates a float32 or float64 target along `dim`. The int64 index has the source's sizes, and the
// target has them in other dimensions. A negative index drops its term, unless the kernel is to
// check the indices, which `Slices` says.
void scatter_fold(Fold fold, const Tensor& target, int dim, const Tensor& index,
                  const Tensor& source, double scale = 1, bool checks_indices = false);

// Row i is the chain sum of table[rows[j]] * weights[j], for j from bounds[i] up to bounds[i + 1].
// The weights are optional. Each thread takes a strip of columns, which suits the CPU.
Tensor weighted_row_sums(const Tensor& bounds, const Tensor& rows, const Tensor& weights,
                         const Tensor& table);

// The same for terms that are not grouped yet: term j goes to row index[j] of `count`, or nowhere
// if that is -1. Only for the CPU.
Tensor weighted_row_scatter(const Tensor& index, int64_t count, const Tensor& rows,
                            const Tensor& weights, const Tensor& table);

void check_index_type(const Tensor& index);

// Declines anything but int32 and int64 values in [low, end), and returns them as int64.
Tensor checked_index(const Tensor& index, int64_t low, int64_t end);

// The same for values in [-size, size), of which the negative ones count from the end.
Tensor wrapped_index(const Tensor& index, int64_t size);

// A one-dimensional index for `dim`, repeated over the source's other dimensions.
Tensor spread_index(const Tensor& index, int dim, const Tensor& source);

// How often each of 0 to count - 1 occurs in a one-dimensional index. Unlike `bincount`, it does
// not wait for the device.
Tensor occurrences(const Tensor& index, int64_t count);

// For each group of a matrix's rows and each column, the row of the first largest value, or the
// number of rows if the group is empty. A row whose group is negative is dropped.
Tensor first_largest(const Tensor& rows, const Tensor& group_of, int64_t groups);

// What index_add and its kin start with.
struct SliceArguments {
  using Fields = FieldTypes<Tensor, int64_t, Tensor, Tensor>;
  const Tensor& self;
  int64_t dim;
  const Tensor& index;
  const Tensor& source;
};

// Those arguments, once checked.
struct Slices {
  // A GPU checks the indices of a float32 sum as it sorts them.
  Slices(const Call& call, const SliceArguments& given, bool sums = false);

  Tensor spread() const { return spread_index(index, dim, source); }

  int dim;
  Tensor source;
  Tensor index;
  bool kernel_checks_indices;
};

}  // namespace samebits::bridge
