// The CUDA backend, as the rest of samebits sees it. It is a library of its own, which is loaded at
// the first op on a GPU and knows nothing of PyTorch.
#pragma once

#include <span>
#include <string>

#include "spec/device.h"

namespace samebits::cuda {

// What the backend borrows from the program that it runs in.
class Host {
 public:
  virtual ~Host() = default;
  // The calling thread's cudaStream_t on this GPU.
  virtual void* stream() const = 0;
  // Memory that work queued on that stream may still use after its release.
  virtual void* allocate(std::size_t bytes) const = 0;
  virtual void release(void* memory) const = 0;
};

// Other tensors for a map: the output, then the inputs.
struct MapTensors {
  void* data[7];
  int64_t count;
};

// Overrides the choice of a product's tiling, for tests and tuning. No choice changes a bit.
struct Tuning {
  int tiling = -1;   // an index into kTilings
  int64_t span = 0;  // the terms that one block sums: 256, 4,096 or 65,536
};

// Kernels are queued on the host's stream. Only a digest waits for its result.
class Backend : public Device {
 public:
  // Runs `model` once for each entry, in few launches. Its tensors have one dimension, of stride 1
  // or 0. Entries must not depend on each other.
  virtual void run_for_all(const MapArgs& model, std::span<const MapTensors> entries) const = 0;
  // Fails a device-side assertion unless every index lies in [low, end).
  virtual void assert_within(const View<const int64_t>& indices, int64_t low,
                             int64_t end) const = 0;
  // Whether the stream is being captured into a CUDA graph.
  virtual bool is_capturing() const = 0;
  virtual void tune(const Tuning& tuning) = 0;
};

}  // namespace samebits::cuda

// Returns null, with the reason in `obstacle`, if the kernels cannot run on this GPU. The caller
// owns the backend, and `host` must outlive it.
extern "C" __attribute__((visibility("default"))) samebits::cuda::Backend* samebits_open_gpu(
    int index, const samebits::cuda::Host& host, std::string& obstacle);
