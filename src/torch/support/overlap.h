// Tensors that share memory with a tensor that an op writes.
#pragma once

#include "torch/support/call.h"

namespace samebits::bridge {

enum class Overlap : std::uint8_t {
  none,
  noticed,    // by PyTorch's check, which most ops answer with an error
  same_view,  // unnoticed, and each element lies on its counterpart
  unnoticed,  // or not ruled out
};

// Takes a few comparisons for tensors in different allocations.
Overlap overlap_of(const Tensor& written, const Tensor& input);

// False is certain: no two elements share an address.
bool may_overlap_itself(const Tensor& tensor);

// to = from, where the last in row-major order wins among elements that share an address.
void assign_in_order(const Tensor& to, const Tensor& from);

}  // namespace samebits::bridge
