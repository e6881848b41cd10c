// Stands in for the one function of CUB that the backend uses, with CUB's documented contract.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace cub {

template <class T>
class DoubleBuffer {
 public:
  DoubleBuffer(T* current, T* alternate) : current_(current), alternate_(alternate) {}

  T* Current() { return current_; }

  void gather(const std::vector<std::int64_t>& order) {
    std::transform(order.begin(), order.end(), alternate_,
                   [&](std::int64_t i) { return current_[i]; });
    std::swap(current_, alternate_);
  }

 private:
  T* current_;
  T* alternate_;
};

struct DeviceRadixSort {
  template <class Key, class Value>
  static cudaError_t SortPairs(void* workspace, std::size_t& bytes, DoubleBuffer<Key>& keys,
                               DoubleBuffer<Value>& values, std::int64_t count, int begin_bit,
                               int end_bit, cudaStream_t stream) {
    if (workspace == nullptr) {
      bytes = 100;
      return cudaSuccess;
    }
    cudaMemsetAsync(workspace, 0, bytes, stream);
    return emulate_launch({dim3(1), dim3(1), 0, stream}, [&] {
      const auto digits = [&](std::int64_t i) {
        return (keys.Current()[i] & ((Key{1} << end_bit) - 1)) >> begin_bit;
      };
      std::vector<std::int64_t> order(count);
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(),
                       [&](std::int64_t a, std::int64_t b) { return digits(a) < digits(b); });
      keys.gather(order);
      values.gather(order);
    });
  }
};

}  // namespace cub
