// The least CUDA runtime that the emulated kernels need. Work is done at once, in plain heap
// memory, so that AddressSanitizer sees every stray access.
#include <cuda_runtime.h>

#include <cstring>

#include "rig.h"

namespace samebits::test {
namespace {

class EmulatedRig final : public Rig {
 public:
  int gpu_index() const override { return 0; }
  void begin_case(uint64_t seed) override { emulation::shuffle_by(seed); }
  void end_case() override {}

  void* stream() const override { return nullptr; }
  void* allocate(std::size_t bytes) const override {
    return std::memset(::operator new(bytes), 0xff, bytes);
  }
  void release(void* memory) const override { ::operator delete(memory); }
  void send(void* to, const void* from, std::size_t bytes) const override {
    std::memcpy(to, from, bytes);
  }

 private:
  void* do_allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    return allocate(bytes);
  }
  void do_deallocate(void* memory, std::size_t /*bytes*/, std::size_t /*alignment*/) override {
    release(memory);
  }
};

}  // namespace

Rig& rig() {
  static EmulatedRig instance;
  return instance;
}

}  // namespace samebits::test

int samebits::emulation::queue_kernel(const char* /*mangled_name*/, const Grid& /*grid*/,
                                      void* /*stream*/, const std::function<void()>& run) {
  run();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int /*index*/) { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t /*status*/) { return "invalid configuration argument"; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int /*index*/) {
  switch (name) {
    case cudaDevAttrComputeCapabilityMajor: *value = 9; break;
    case cudaDevAttrComputeCapabilityMinor: *value = 0; break;
    case cudaDevAttrMultiProcessorCount: *value = 4;
  }
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t /*stream*/) {
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t bytes, cudaStream_t /*stream*/) {
  std::memset(to, byte, bytes);
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}
