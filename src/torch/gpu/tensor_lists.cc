#include "torch/gpu/tensor_lists.h"

#include <algorithm>

#include "torch/gpu/runtime.h"

namespace samebits::bridge {

bool is_plain_here(const Tensor& tensor) {
  return tensor.defined() && tensor.device() == DeviceScope::device() &&
         tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_neg() &&
         !tensor.is_conj() && !tensor._is_zerotensor();
}

void TensorLists::add(std::vector<Tensor> list, bool written) {
  lists_.push_back(std::move(list));
  written_.push_back(written);
}

bool TensorLists::suit_one_kernel() const {
  const auto fits = [&](const std::vector<Tensor>& list) { return list.size() == items(); };
  return DeviceScope::gpu() != nullptr && items() > 0 &&
         std::all_of(lists_.begin(), lists_.end(), fits) && are_plain_and_alike() &&
         !writes_what_another_touches();
}

bool TensorLists::have_uniform_types() const {
  return std::all_of(lists_.begin(), lists_.end(), [](const std::vector<Tensor>& list) {
    return std::all_of(list.begin(), list.end(),
                       [&](const Tensor& tensor) { return tensor.dtype() == list[0].dtype(); });
  });
}

cuda::TensorEntry TensorLists::entry(std::size_t item) const {
  cuda::TensorEntry entry{{}, at(0, item).numel()};
  for (std::size_t list = 0; list < lists(); ++list) {
    const Tensor& tensor = at(list, item);
    entry.data[list] =
        written_[list] ? tensor.mutable_data_ptr() : const_cast<void*>(tensor.const_data_ptr());
  }
  return entry;
}

bool TensorLists::are_plain_and_alike() const {
  for (const std::vector<Tensor>& list : lists_) {
    for (std::size_t item = 0; item < items(); ++item) {
      const Tensor& tensor = list[item];
      if (!is_plain_here(tensor) || !tensor.is_non_overlapping_and_dense()) return false;
      const Tensor& first = at(0, item);
      if (tensor.sizes() != first.sizes()) return false;
      for (std::int64_t d = 0; d < tensor.dim() && tensor.numel() > 0; ++d) {
        if (tensor.size(d) > 1 && tensor.stride(d) != first.stride(d)) return false;
      }
    }
  }
  return true;
}

bool TensorLists::writes_what_another_touches() const {
  struct Span {
    const char* begin;
    const char* end;
    bool written;
  };
  if (std::find(written_.begin(), written_.end(), true) == written_.end()) return false;
  std::vector<Span> spans;
  const auto note = [&](const Tensor& tensor, bool written) {
    const auto* begin = static_cast<const char*>(tensor.const_data_ptr());
    if (tensor.numel() > 0) spans.push_back({begin, begin + tensor.nbytes(), written});
  };
  for (const Tensor& tensor : shared_) note(tensor, false);
  for (std::size_t list = 0; list < lists(); ++list) {
    for (std::size_t item = 0; item < items(); ++item) {
      // A thread reads an element before it writes it.
      const bool is_own_input = !written_[list] && at(list, item).is_same(at(0, item));
      if (!is_own_input) note(at(list, item), written_[list]);
    }
  }
  std::sort(spans.begin(), spans.end(), [](auto& a, auto& b) { return a.begin < b.begin; });
  const char* touched = nullptr;
  const char* written = nullptr;
  for (const Span& span : spans) {
    if (span.begin < (span.written ? touched : written)) return true;
    touched = std::max(touched, span.end);
    if (span.written) written = std::max(written, span.end);
  }
  return false;
}

}  // namespace samebits::bridge
