#include "torch/support/result_allocator.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>

#include <cstdlib>

#include "platform/memory.h"

namespace samebits::bridge {
namespace {

// The first such address above `address`.
char* next_aligned(void* address, std::size_t alignment) {
  return static_cast<char*>(address) + alignment -
         reinterpret_cast<std::uintptr_t>(address) % alignment;
}

// The address of malloc's block is kept just below the data.
void*& block_of(void* data) { return static_cast<void**>(data)[-1]; }

void free_result(void* data) {
  c10::profiledCPUMemoryReporter().Delete(data);
  std::free(block_of(data));
}

class ResultAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    void* block = bytes == 0 || bytes > PTRDIFF_MAX - c10::gAlignment
                      ? nullptr
                      : std::malloc(bytes + c10::gAlignment);
    // PyTorch has the message for a lack of memory.
    if (block == nullptr) return c10::GetDefaultCPUAllocator()->allocate(bytes);
    char* data = next_aligned(block, c10::gAlignment);
    block_of(data) = block;
    if (bytes >= kMappedBytes) platform::prefer_huge_pages(data, bytes);
    c10::profiledCPUMemoryReporter().New(data, bytes);
    return {data, data, free_result, c10::kCPU};
  }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

c10::Allocator* result_allocator() {
  // Never destroyed: a storage keeps its allocator, to resize with.
  static auto* const ours = new ResultAllocator;
  c10::Allocator* current = c10::GetCPUAllocator();
  return current == c10::GetDefaultCPUAllocator() ? ours : current;
}

}  // namespace samebits::bridge
