// How kernels start. A kernel is a struct of arguments with `kThreads`, a `Shared` type if it uses
// shared memory, and a call operator that each thread runs. Grids and blocks have one dimension.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "cuda/backend.h"

#define SAMEBITS_DEVICE __device__ __forceinline__

namespace samebits::cuda {

struct Queue {
  const Device& device;  // for scratch memory
  const Host& host;
  cudaStream_t stream;
  int multiprocessors;
  Tuning tuning;
};

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw std::runtime_error(std::string("samebits: CUDA error in ") + action + ": " +
                           cudaGetErrorString(status));
}

inline bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

// Adjacent elements that move in one instruction.
template <class T, int kCount>
struct alignas(kCount * sizeof(T) < 16 ? kCount * sizeof(T) : 16) Pack {
  T at[kCount];

  static SAMEBITS_INLINE bool aligns(const T* address) {
    return reinterpret_cast<std::uintptr_t>(address) % alignof(Pack) == 0;
  }
  static SAMEBITS_DEVICE Pack load(const T* from) { return *reinterpret_cast<const Pack*>(from); }
  SAMEBITS_DEVICE void store(T* to) const { *reinterpret_cast<Pack*>(to) = *this; }
};

template <class T>
using Quad = Pack<T, 4>;

extern __shared__ Quad<float> shared_memory[];

template <class Kernel>
concept UsesSharedMemory = requires {
  typename Kernel::Shared;
};

SAMEBITS_DEVICE int thread_in_block() { return static_cast<int>(threadIdx.x); }
SAMEBITS_DEVICE int64_t block_in_grid() { return blockIdx.x; }

template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, 1)
    entry(const Kernel __grid_constant__ kernel) {
  if constexpr (UsesSharedMemory<Kernel>) {
    kernel(*reinterpret_cast<typename Kernel::Shared*>(shared_memory));
  } else {
    kernel();
  }
}

template <class Kernel>
void launch(const Queue& queue, const char* name, int64_t blocks, const Kernel& kernel) {
  static_assert(sizeof(Kernel) <= 4096, "older drivers take no more arguments");
  if (blocks == 0) return;
  if (blocks > INT32_MAX) {
    throw std::length_error(std::string("samebits: ") + name + " is too large for one launch");
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(Kernel::kThreads);
  config.stream = queue.stream;
  if constexpr (UsesSharedMemory<Kernel>) {
    static_assert(sizeof(typename Kernel::Shared) <= 48 << 10, "every GPU gives a block this much");
    config.dynamicSmemBytes = sizeof(typename Kernel::Shared);
  }
  check(cudaLaunchKernelEx(&config, entry<Kernel>, kernel), name);
}

template <class Body>
struct EachThread {
  static constexpr int kThreads = 256;
  int64_t count;
  Body body;

  SAMEBITS_DEVICE void operator()() const {
    const int64_t i = block_in_grid() * kThreads + thread_in_block();
    if (i < count) body(i);
  }
};

// One thread for each of body(0) to body(count - 1).
template <class Body>
void launch_each(const Queue& queue, const char* name, int64_t count, const Body& body) {
  launch(queue, name, ceil_div(count, EachThread<Body>::kThreads), EachThread<Body>{count, body});
}

}  // namespace samebits::cuda
