// Floats are sorted and searched through integer keys, which PyTorch handles exactly everywhere.
#pragma once

#include "spec/ordering.h"
#include "torch/support/floating.h"

namespace samebits::bridge {

// Integers in the order of the tensor's values. See SortKeys.
inline Tensor sort_keys(const Tensor& tensor) {
  if (tensor.scalar_type() == at::kBool) return tensor.to(at::kByte);
  decline_unknown_type(tensor.scalar_type());
  if (!tensor.is_floating_point()) return tensor;
  const Tensor x = widened(tensor).contiguous();
  Tensor keys = allocate_as(x, x.sizes(), x.scalar_type() == at::kDouble ? at::kLong : at::kInt);
  with_real_type(x, [&]<class T>(T) {
    for_each(device(), x.numel(), 1,
             SortKeys<T>{in<T>(x).data, out<typename SortKeys<T>::Key>(keys).data});
  });
  return keys;
}

}  // namespace samebits::bridge
