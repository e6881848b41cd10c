// The CUDA backend, as the rest of samebits sees it. It is a library of its own, which is loaded at
// the first op on a GPU and knows nothing of PyTorch.
#pragma once

#include <span>
#include <string>

#include "spec/device.h"
#include "spec/optimizers.h"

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
  // Queues a copy to the device without waiting for it. `from` has been read when it returns.
  virtual void send(void* to, const void* from, std::size_t bytes) const = 0;
};

// One item of a multi-tensor kernel: dense tensors of `count` elements, which line up in memory.
struct TensorEntry {
  void* data[7];
  int64_t count;
};

// An entry is the parameter, its gradient, three states, and a float32 count of steps. Those that
// the optimizer lacks are null. The types are all float64, or none is.
struct OptimizerStep {
  OptimizerSettings settings;
  int states;
  Type types[2 + kMaxOptimizerStates];
};

// An entry is a gradient, to be multiplied. One that is not finite sets `found_inf` to 1.
struct Unscaling {
  Type type;
  const float* factor;
  float* found_inf;
};

// An entry is a result and a contiguous tensor that is not empty. Neither is float64.
struct ListNorm {
  float order;  // 1, 2 or infinity
  Type type;
  Type result_type;
};

// Overrides the choice of a GEMM's tiling, for tests and tuning. No choice changes a bit.
struct Tuning {
  int tiling = -1;   // an index into kTilings
  int64_t span = 0;  // the terms that one block sums: 256, 4,096 or 65,536
};

// Kernels are queued on the host's stream. Only a digest waits for its result.
class Backend : public Device {
 public:
  // These run once for each entry, in few launches. Entries must not depend on each other.
  // A map's entry is its output and its inputs, which have one dimension, of stride 1 or 0.
  virtual void run_for_all(const MapArgs& model, std::span<const TensorEntry> entries) const = 0;
  virtual void run_for_all(const OptimizerStep& step,
                           std::span<const TensorEntry> entries) const = 0;
  virtual void run_for_all(const Unscaling& unscaling,
                           std::span<const TensorEntry> entries) const = 0;
  virtual void run_for_all(const ListNorm& norm, std::span<const TensorEntry> entries) const = 0;

  // Fails a device-side assertion unless every index lies in [low, end). The optional `wrapped`
  // gets them all, with `end` added to the negative ones.
  virtual void assert_within(const View<const int64_t>& indices, int64_t low, int64_t end,
                             int64_t* wrapped) const = 0;
  // From the host's memory, without a wait, and in a form that a CUDA graph can hold.
  virtual void upload(uint64_t* to, std::span<const uint64_t> words) const = 0;
  // From the address that the device finds at `address` when the copy runs.
  virtual void copy_indirectly(void* to, const uint64_t* address, int64_t bytes) const = 0;
  virtual void tune(const Tuning& tuning) = 0;
};

}  // namespace samebits::cuda

// Returns null, with the reason in `obstacle`, if the kernels cannot run on this GPU. The caller
// owns the backend, and `host` must outlive it.
extern "C" __attribute__((visibility("default"))) samebits::cuda::Backend* samebits_open_gpu(
    int index, const samebits::cuda::Host& host, std::string& obstacle);
