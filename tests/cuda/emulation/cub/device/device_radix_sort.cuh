// Stands in for the one function of CUB that the backend uses, with CUB's documented contract. It
// queues as many kernels and fills as CUB 3.0 does, so that counts of launches hold on a GPU.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace cub {

template <class T>
struct DoubleBuffer {
  DoubleBuffer(T* first, T* second) : current(first), alternate(second) {}

  T* Current() { return current; }

  T* current;
  T* alternate;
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
    if (count <= kSingleTile) {
      sort_by_bits(keys, values, count, begin_bit, end_bit, stream);
      return cudaSuccess;
    }
    for (const char* step : {"cub::histogram", "cub::exclusive_sum"}) {
      cudaMemsetAsync(workspace, 0, bytes, stream);
      samebits::emulation::queue_kernel(step, {1, 1, 0}, stream, [] {});
    }
    for (int bit = begin_bit; bit < end_bit; bit += kRadixBits) {
      cudaMemsetAsync(workspace, 0, bytes, stream);
      sort_by_bits(keys, values, count, bit, std::min(bit + kRadixBits, end_bit), stream);
    }
    return cudaSuccess;
  }

 private:
  static constexpr std::int64_t kSingleTile = std::int64_t{256} * 9;  // for keys of eight bytes
  static constexpr int kRadixBits = 8;

  template <class Key, class Value>
  static void sort_by_bits(DoubleBuffer<Key>& keys, DoubleBuffer<Value>& values, std::int64_t count,
                           int begin_bit, int end_bit, cudaStream_t stream) {
    samebits::emulation::queue_kernel("cub::sort", {1, 1, 0}, stream, [=] {
      const auto digit = [&](std::int64_t i) {
        return (keys.current[i] & ((Key{1} << end_bit) - 1)) >> begin_bit;
      };
      std::vector<std::int64_t> order(count);
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(),
                       [&](std::int64_t a, std::int64_t b) { return digit(a) < digit(b); });
      for (std::int64_t i = 0; i < count; ++i) {
        keys.alternate[i] = keys.current[order[i]];
        values.alternate[i] = values.current[order[i]];
      }
    });
    std::swap(keys.current, keys.alternate);
    std::swap(values.current, values.alternate);
  }
};

}  // namespace cub
