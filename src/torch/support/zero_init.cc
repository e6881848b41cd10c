#include "torch/support/zero_init.h"

#include <c10/core/CPUAllocator.h>

#include <cstring>

#include "platform/memory.h"
#include "torch/support/result_allocator.h"

namespace samebits::bridge {

bool leaves_memory_unwritten(std::string_view op) {
  return op.starts_with("aten::empty") || op.starts_with("aten::new_empty") ||
         op == "aten::resize_" || op == "aten::resize_as_";
}

std::size_t stored_bytes(const at::Tensor& tensor) {
  const bool plain = tensor.defined() && tensor.has_storage() && !tensor.is_meta() &&
                     !tensor.is_nested() && !tensor.key_set().has(c10::DispatchKey::Python);
  return plain ? tensor.storage().nbytes() : 0;
}

void zero_storage_from(const at::Tensor& tensor, std::size_t first) {
  const std::size_t end = stored_bytes(tensor);
  if (end <= first) return;
  const at::Storage& storage = tensor.storage();
  if (!tensor.is_cpu()) {
    const at::Tensor bytes = tensor.new_empty({0}, at::kByte).set_(storage);
    bytes.slice(0, static_cast<std::int64_t>(first)).zero_();
    return;
  }
  char* begin = static_cast<char*>(storage.mutable_data()) + first;
  const bool is_private =
      storage.data_ptr().get_deleter() == c10::GetDefaultCPUAllocator()->raw_deleter();
  // A huge buffer that the script fills slowly, or never, then costs no more than it did.
  if (is_private && end - first >= kMappedBytes && platform::zero_lazily(begin, end - first))
    return;
  std::memset(begin, 0, end - first);
}

}  // namespace samebits::bridge
