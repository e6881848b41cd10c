// Makes the memory that a script leaves uninitialised read as zero.
#pragma once

#include <ATen/core/Tensor.h>

namespace samebits::bridge {

// Whether the op can return memory that nothing has written.
bool leaves_memory_unwritten(std::string_view op);

// The bytes of its storage, or 0 for a tensor without plain storage.
std::size_t stored_bytes(const at::Tensor& tensor);

// Zeroes a tensor's storage from the given byte on.
void zero_storage_from(const at::Tensor& tensor, std::size_t first);

}  // namespace samebits::bridge
