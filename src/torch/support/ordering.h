// The stable order of a tensor's values. Floats are sorted and searched through integer keys, which
// PyTorch handles exactly everywhere, unless the backend has a kernel of its own.
#pragma once

#include "spec/ordering.h"
#include "torch/support/floating.h"

namespace samebits::bridge {

// Integers in the order of the tensor's values. See SortKeys.
Tensor sort_keys(const Tensor& tensor);

// The positions along `dim` that sort the values.
Tensor stable_order(const Tensor& x, int dim, bool descending = false);

// These two give contiguous positions, or nothing where the backend lacks the kernel. The first has
// `count` of them along `dim`, and the second has one along the last dimension.
Tensor try_first_in_order(const Tensor& x, int dim, bool descending, int64_t count);
Tensor try_statistic(const Tensor& lines, Statistic statistic, int64_t rank);

}  // namespace samebits::bridge
