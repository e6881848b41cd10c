// The CPU memory of our kernels' results.
//
// PyTorch's allocator calls posix_memalign, for which glibc seeks a larger block than it was given
// back. So a step's freed tensors do not fit the next step's, which move on to cold memory. This
// one aligns within a block from plain malloc. It also asks for huge pages in blocks that are
// mapped afresh each time, as NumPy does.
#pragma once

#include <c10/core/Allocator.h>

namespace samebits::bridge {

// From this size on, malloc maps each block, and unmaps it when it is freed.
inline constexpr std::size_t kMappedBytes = std::size_t{32} << 20;

// PyTorch's current one, if the program has replaced its default.
c10::Allocator* result_allocator();

}  // namespace samebits::bridge
