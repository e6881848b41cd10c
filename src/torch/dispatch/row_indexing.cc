#include "torch/dispatch/row_indexing.h"

#include <ATen/ops/index_select_cpu_dispatch.h>

#include <algorithm>
#include <span>

#include "torch/support/named_arguments.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

// Below these, setting up the copies costs more than it saves.
constexpr int64_t kLeastRowLength = 8;
constexpr int64_t kLeastIndexedElements = 4096;

// PyTorch's strides for a dimension of size 1 vary, and steer the layouts of later results.
bool is_plainly_contiguous(const Tensor& tensor) {
  return tensor.is_cpu() && tensor.layout() == at::kStrided && tensor.is_contiguous() &&
         !tensor.is_neg() && !tensor._is_zerotensor() &&
         std::ranges::all_of(tensor.sizes(), [](int64_t size) { return size > 1; });
}

}  // namespace

bool try_index_rows(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const NamedArguments arguments(op, stack);
  const Tensor& self = arguments["self"].toTensor();
  const c10::ArrayRef<c10::IValue> indices = arguments["indices"].toListRef();
  if (indices.size() != 1 || !indices.front().isTensor()) return false;
  const Tensor& index = indices.front().toTensor();
  if (!index.defined() || index.scalar_type() != at::kLong || !is_plainly_contiguous(index) ||
      self.dim() < 2 || !self.is_floating_point() || !is_plainly_contiguous(self)) {
    return false;
  }
  const int64_t row_length = self.stride(0);
  if (row_length < kLeastRowLength || index.numel() * row_length < kLeastIndexedElements) {
    return false;
  }
  const auto [lowest, highest] =
      std::ranges::minmax(std::span(index.const_data_ptr<int64_t>(), index.numel()));
  if (lowest < 0 || highest >= self.size(0)) return false;

  Sizes sizes(self.sizes());
  sizes[0] = index.numel();
  Tensor result = allocate(self, sizes);
  at::cpu::index_select_out(result, self, 0, index.view(-1));
  sizes.erase(sizes.begin());
  sizes.insert(sizes.begin(), index.sizes().begin(), index.sizes().end());
  result.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  torch::jit::drop(stack, op.schema().arguments().size());
  stack.emplace_back(std::move(result));
  return true;
}

}  // namespace samebits::bridge
