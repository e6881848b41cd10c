// Stands in for CUDA's header, so that a C++ compiler builds src/cuda as it is, and emulator.cc
// runs it. Only what the backend uses is here.
#pragma once

#include <cstdint>
#include <cstring>
#include <typeinfo>

#include "emulator.h"

// NOLINTBEGIN(bugprone-reserved-identifier): CUDA's names
#define __device__
#define __global__
#define __shared__
#define __grid_constant__ &  // one copy of the arguments for all threads
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
  dim3() = default;
  explicit dim3(unsigned size) : x(size) {}
  unsigned x = 1;
};

#define threadIdx dim3(samebits::emulation::running_thread)
#define blockIdx dim3(samebits::emulation::running_block)

inline int __syncthreads_and(int vote) { return samebits::emulation::barrier(vote != 0) ? 1 : 0; }
inline void __syncthreads() { samebits::emulation::barrier(true); }

inline std::uint32_t __shfl_xor_sync(unsigned lanes, std::uint32_t value, int mask) {
  return samebits::emulation::shuffle(lanes, value, mask);
}

inline std::uint64_t __umul64hi(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::uint64_t>(__uint128_t{a} * b >> 64);
}
// NOLINTEND(bugprone-reserved-identifier)

inline int min(int a, int b) { return a < b ? a : b; }

// Threads take turns, and are not interrupted.
inline void atomicAdd(unsigned long long* total, unsigned long long term) { *total += term; }

// The types and functions have the real runtime's ABI, so that mock/ can supply them.
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration = 9 };
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost };
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone };
enum cudaDeviceAttr {
  cudaDevAttrMultiProcessorCount = 16,
  cudaDevAttrComputeCapabilityMajor = 75,
  cudaDevAttrComputeCapabilityMinor
};
using cudaStream_t = struct CUstream_st*;
struct cudaFuncAttributes {};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
};

extern "C" {
cudaError_t cudaSetDevice(int index);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int index);
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t bytes, cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status);
const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetLastError();
}

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* /*found*/,
                                  void (* /*entry*/)(const Kernel&)) {
  return cudaSuccess;
}

template <class Kernel>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*entry)(const Kernel&),
                               const Kernel& kernel) {
  static_assert(std::is_trivially_copyable_v<Kernel>);
  namespace emulation = samebits::emulation;
  const emulation::Grid grid{config->gridDim.x, config->blockDim.x, config->dynamicSmemBytes};
  const auto run = [grid, entry, kernel] { emulation::run_grid(grid, [&] { entry(kernel); }); };
  if (!grid.is_valid()) return cudaErrorInvalidConfiguration;
  return static_cast<cudaError_t>(
      emulation::queue_kernel(typeid(Kernel).name(), grid, config->stream, run));
}
