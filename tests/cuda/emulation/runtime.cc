// The CUDA runtime's calls. Work is done at once, on a stream of the thread's current device.
#include <cuda_runtime.h>

#include "device_memory.h"

using samebits::emulation::DeviceAccess;
using samebits::emulation::gpu;

samebits::emulation::Gpu& samebits::emulation::gpu(int index) {
  static Gpu gpus[kGpus];
  return gpus[index];
}

namespace {

thread_local int current_device = 0;

template <class Work>
cudaError_t queue(cudaStream_t stream, const Work& work) {
  if (stream->device != current_device) return cudaErrorInvalidDevice;
  const DeviceAccess access;
  work();
  return cudaSuccess;
}

}  // namespace

cudaError_t cudaSetDevice(int index) {
  if (index < 0 || index >= samebits::emulation::kGpus) return cudaErrorInvalidDevice;
  current_device = index;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int index) {
  switch (name) {
    case cudaDevAttrComputeCapabilityMajor: *value = gpu(index).capability / 10; break;
    case cudaDevAttrComputeCapabilityMinor: *value = gpu(index).capability % 10; break;
    case cudaDevAttrMultiProcessorCount: *value = gpu(index).multiprocessors;
  }
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return queue(stream, [&] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t bytes, cudaStream_t stream) {
  return queue(stream, [&] { std::memset(to, byte, bytes); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return queue(stream, [] { ++gpu(current_device).waits; });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = stream->capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorInvalidDevice ? "invalid device" : "invalid configuration argument";
}

cudaError_t emulate_launch(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  const unsigned blocks = config.gridDim.x;
  const unsigned threads = config.blockDim.x;
  if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > 1024 ||
      config.dynamicSmemBytes > std::size_t{48} * 1024) {
    return cudaErrorInvalidConfiguration;
  }
  return queue(config.stream, [&] {
    ++gpu(current_device).launches;
    samebits::emulation::run_grid(blocks, threads, config.dynamicSmemBytes, thread);
  });
}
