// Multi-tensor kernels. The addresses of many tensors travel as a kernel's arguments, and each
// thread block finds the chunk of one entry that is its own.
#pragma once

#include <algorithm>

#include "cuda/launch.h"

namespace samebits::cuda {

class TensorTable {
 public:
  struct Chunk {
    int entry;
    int64_t first;  // element
    int64_t count;  // of the whole entry
  };

  // Bit k of `stored` says whether entries have an address k. Each block takes `chunk_length`
  // elements.
  TensorTable(unsigned stored, int chunk_length) : chunk_length_(chunk_length) {
    for (int k = 0; k < kAddresses; ++k) {
      if ((stored >> k & 1) != 0) slots_[k] = static_cast<std::uint8_t>(width_++);
    }
  }

  // Calls start() whenever the table is full, and at the end. Empty entries get a block too.
  template <class Start>
  void fill(std::span<const TensorEntry> entries, const Start& start) {
    for (const TensorEntry& entry : entries) {
      const int64_t needed = std::max<int64_t>(ceil_div(entry.count, chunk_length_), 1);
      if (size_ == std::min(kMostEntries, kWords / width_) || blocks() + needed > INT32_MAX) {
        start();
        size_ = 0;
      }
      Word* words = &words_[std::ptrdiff_t{size_} * width_];
      words[0].count = entry.count;
      for (int k = 0; k < kAddresses; ++k) {
        if (slots_[k] != 0) words[slots_[k]].address = entry.data[k];
      }
      first_blocks_[size_ + 1] = static_cast<int>(blocks() + needed);
      ++size_;
    }
    if (size_ > 0) start();
  }

  int size() const { return size_; }
  int64_t blocks() const { return first_blocks_[size_]; }

  SAMEBITS_DEVICE int64_t first_block(int entry) const { return first_blocks_[entry]; }
  SAMEBITS_DEVICE int64_t count(int entry) const { return word(entry, 0).count; }
  SAMEBITS_DEVICE void* data(int entry, int k) const {
    return slots_[k] == 0 ? nullptr : word(entry, slots_[k]).address;
  }

  SAMEBITS_DEVICE Chunk own_chunk() const {
    int entry = 0;
#pragma unroll 1
    for (int step = (kMostEntries + 1) / 2; step > 0; step /= 2) {
      if (entry + step < size_ && first_blocks_[entry + step] <= block_in_grid()) entry += step;
    }
    return {entry, (block_in_grid() - first_blocks_[entry]) * chunk_length_, count(entry)};
  }

 private:
  // With a kernel's other arguments, these fill the 4 KB that every driver takes.
  static constexpr int kMostEntries = 127;
  static constexpr int kWords = 420;
  static constexpr int kAddresses = std::extent_v<decltype(TensorEntry::data)>;

  union Word {
    int64_t count;
    void* address;
  };

  SAMEBITS_DEVICE const Word& word(int entry, int k) const { return words_[entry * width_ + k]; }

  int width_ = 1;  // an entry's count comes first
  std::uint8_t slots_[kAddresses] = {};
  int chunk_length_;
  int size_ = 0;
  int first_blocks_[kMostEntries + 1] = {};
  Word words_[kWords] = {};
};

// An element of a floating-point tensor that is computed in T: double, or else float.
template <class T>
SAMEBITS_DEVICE T load_floating(const void* data, Type type, int64_t i) {
  if constexpr (std::is_same_v<T, float>) {
    if (type == Type::float16) return spec::widen<T>(static_cast<const Float16*>(data)[i]);
    if (type == Type::bfloat16) return spec::widen<T>(static_cast<const BFloat16*>(data)[i]);
  }
  return static_cast<const T*>(data)[i];
}

template <class T>
SAMEBITS_DEVICE void store_floating(void* data, Type type, int64_t i, T value) {
  if (type == Type::float16) {
    static_cast<Float16*>(data)[i] = spec::narrow<Float16>(value);
  } else if (type == Type::bfloat16) {
    static_cast<BFloat16*>(data)[i] = spec::narrow<BFloat16>(value);
  } else {
    static_cast<T*>(data)[i] = value;
  }
}

}  // namespace samebits::cuda
