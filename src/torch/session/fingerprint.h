// Digests of PyTorch's tensors.
#pragma once

#include <ATen/core/Tensor.h>

namespace samebits::bridge {

// Of the type, shape and values. Throws std::invalid_argument for a tensor without values.
std::uint64_t digest_of(const at::Tensor& tensor);

}  // namespace samebits::bridge
