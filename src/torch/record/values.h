// Describes the tensors and arguments of one op for a recording.
#pragma once

#include <ATen/core/Tensor.h>

#include <deque>
#include <mutex>

#include "trace/recording.h"

namespace samebits::bridge {

// Of the type, shape and values. A tensor whose values cannot be read counts by the first two.
std::uint64_t quick_digest(const at::Tensor& tensor);

// Of the state of a CPU generator.
std::uint64_t generator_digest(const at::Generator& generator);

// Which op last wrote each storage, for as many of the latest as fit.
class Provenance {
 public:
  struct Origin {
    std::uint64_t op = 0;  // its number, from 1
    const trace::Name* allocated_at = &trace::kNoName;
  };

  Origin of(const at::Tensor& tensor);
  void set(const at::Tensor& tensor, Origin origin);

 private:
  static constexpr std::size_t kSlots = 1 << 16;

  // A weak reference would be surer than addresses, but its small blocks, left all over the heap,
  // double the peak memory. A storage at a used address is nearly always new from an op anyway.
  struct Slot {
    const c10::StorageImpl* storage = nullptr;
    std::size_t bytes = 0;
    Origin origin;
  };

  Slot& slot_of(const c10::StorageImpl* storage);

  std::mutex mutex_;
  std::vector<Slot> slots_{kSlots};
};

// An op under construction, with the memory that it points to.
class Draft {
 public:
  trace::Op op;

  // `age` is left holding the producer's number, for the recorder to subtract from its own.
  void add_input(const at::Tensor& tensor, Provenance::Origin origin);
  void add_output(const at::Tensor& tensor);
  void add_unread_output(const at::Tensor& tensor) { written_.push_back(tensor); }
  void add_argument(const c10::IValue& argument);

  const std::vector<at::Tensor>& written() const { return written_; }

 private:
  trace::Value describe(const at::Tensor& tensor);

  std::deque<std::string> sizes_;
  std::vector<at::Tensor> written_;
};

}  // namespace samebits::bridge
