// Sparse tensors as lists of entries. Those at one position are chain-summed in their stored order.
#pragma once

#include <ATen/ops/_convert_indices_from_csr_to_coo.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/unique_consecutive.h>

#include "torch/support/scatter.h"

namespace samebits::bridge {

inline bool is_dense(const Tensor& tensor) { return tensor.layout() == at::kStrided; }

// A COO, CSR or CSC tensor as coordinates and values.
struct Entries {
  explicit Entries(const Tensor& tensor) : sizes(tensor.sizes()) {
    if (tensor.is_sparse()) {
      indices = tensor._indices();
      values = tensor._values();
      is_coalesced = tensor.is_coalesced();
      return;
    }
    const bool by_rows = tensor.layout() == at::kSparseCsr;
    decline_unless((by_rows || tensor.layout() == at::kSparseCsc) && tensor.dim() == 2,
                   "the COO layout, or a matrix in CSR or CSC");
    indices =
        by_rows ? at::_convert_indices_from_csr_to_coo(tensor.crow_indices(), tensor.col_indices())
                : at::_convert_indices_from_csr_to_coo(tensor.ccol_indices(), tensor.row_indices(),
                                                       false, true);
    values = tensor.values();
    is_coalesced = by_rows;
  }

  int64_t sparse_dims() const { return indices.size(0); }

  // Row-major, over the sparse dimensions.
  Tensor positions() const {
    Tensor flat = indices.new_zeros({indices.size(1)});
    for (int64_t d = 0; d < sparse_dims(); ++d)
      flat = checked_index(indices[d], 0, sizes[d]).add(flat, sizes[d]);
    return flat;
  }

  // A dense tensor of these sizes, with its sparse dimensions merged.
  Tensor as_rows(const Tensor& dense) const {
    decline_unless(dense.sizes() == at::IntArrayRef(sizes), "tensors of one shape");
    Sizes merged(values.sizes());
    merged[0] = c10::multiply_integers(sizes.begin(), sizes.begin() + sparse_dims());
    return dense.reshape(merged);
  }

  Entries coalesced() const {
    if (is_coalesced) return *this;
    const auto [sorted, order] = positions().sort(true, 0, false);
    const auto [distinct, slots, counts] = at::unique_consecutive(sorted, true, true);
    Sizes summed(values.sizes());
    summed[0] = distinct.numel();
    Entries result = *this;
    result.indices = indices.index_select(1, order.index_select(0, counts.cumsum(0).sub_(counts)));
    result.values = values.new_zeros(summed).index_add_(0, slots, values.index_select(0, order));
    result.is_coalesced = true;
    return result;
  }

  // Of a matrix.
  Entries transposed() const {
    Entries result = *this;
    result.indices = indices.flip(0);
    std::swap(result.sizes[0], result.sizes[1]);
    result.is_coalesced = false;
    return result;
  }

  // A COO tensor with these coordinates.
  Tensor with_values(const Tensor& others) const {
    return at::_sparse_coo_tensor_unsafe(indices.clone(), others, sizes,
                                         others.options().layout(at::kSparse), is_coalesced);
  }

  Sizes sizes;
  Tensor indices;
  Tensor values;
  bool is_coalesced;
};

}  // namespace samebits::bridge
