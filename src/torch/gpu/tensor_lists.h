// The lists of one multi-tensor call. Item i is element i of each list.
#pragma once

#include "cuda/backend.h"
#include "torch/support/call.h"

namespace samebits::bridge {

class TensorLists {
 public:
  // The first list sets the number of items.
  void add(std::vector<Tensor> list, bool written);
  // One that every item reads.
  void add_shared(const Tensor& tensor) { shared_.push_back(tensor); }

  std::size_t lists() const { return lists_.size(); }
  std::size_t items() const { return lists_[0].size(); }
  const Tensor& at(std::size_t list, std::size_t item) const { return lists_[list][item]; }
  const std::vector<Tensor>& shared() const { return shared_; }

  // Whether one kernel can take them all: each item's tensors are dense, on the current op's GPU
  // and laid out alike, and no item writes what another touches.
  bool suit_one_kernel() const;
  // Whether every item has the types of the first.
  bool have_uniform_types() const;

  // For the item's tensors, in the order of the lists.
  cuda::TensorEntry entry(std::size_t item) const;

 private:
  bool are_plain_and_alike() const;
  bool writes_what_another_touches() const;

  std::vector<std::vector<Tensor>> lists_;
  std::vector<bool> written_;
  std::vector<Tensor> shared_;
};

// Whether it is strided, holds its own values, and lies on the current op's device.
bool is_plain_here(const Tensor& tensor);

inline bool is_float32_number(const Tensor& tensor) {
  return is_plain_here(tensor) && tensor.scalar_type() == at::kFloat && tensor.numel() == 1;
}

}  // namespace samebits::bridge
