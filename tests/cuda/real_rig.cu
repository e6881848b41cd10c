// The last GPU, on a stream of its own. Tensors are in mapped host memory, one allocation each, so
// that compute-sanitizer knows their bounds.
#include "cuda/launch.h"
#include "rig.h"

namespace samebits::test {
namespace {

using cuda::check;

class RealRig final : public Rig {
 public:
  RealRig() {
    check(cudaGetDeviceCount(&index_), "looking for a GPU");
    check(cudaSetDevice(--index_), "cudaSetDevice");
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "creating a stream");
  }

  int gpu_index() const override { return index_; }
  void begin_case(uint64_t /*seed*/) override {}
  void end_case() override { check(cudaStreamSynchronize(stream_), "a case"); }

  void* stream() const override { return stream_; }
  void* allocate(std::size_t bytes) const override {
    void* memory = nullptr;
    if (bytes == 0) return memory;
    check(cudaMallocAsync(&memory, bytes, stream_), "cudaMallocAsync");
    check(cudaMemsetAsync(memory, 0xff, bytes, stream_), "cudaMemsetAsync");
    return memory;
  }
  void release(void* memory) const override {
    if (memory != nullptr) cudaFreeAsync(memory, stream_);
  }
  void send(void* to, const void* from, std::size_t bytes) const override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream_), "a copy");
  }

 private:
  void* do_allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped | cudaHostAllocPortable),
          "cudaHostAlloc");
    return memory;
  }
  void do_deallocate(void* memory, std::size_t /*bytes*/, std::size_t /*alignment*/) override {
    cudaFreeHost(memory);
  }

  int index_ = 0;
  cudaStream_t stream_ = nullptr;
};

}  // namespace

Rig& rig() {
  static RealRig instance;
  return instance;
}

}  // namespace samebits::test
