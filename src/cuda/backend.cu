// The entry point of the CUDA library: checks a GPU, and forwards each kernel of spec/device.h to
// its launcher.
#include "cuda/backend.h"

#include "cuda/gemm_plan.h"
#include "cuda/kernels.h"

namespace samebits::cuda {
namespace {

constexpr int kOldestCapability = 75;

// Its code can be found only if the library was built for this GPU, or the driver can compile it.
struct Probe {
  static constexpr int kThreads = 1;
  SAMEBITS_DEVICE void operator()() const {}
};

class Gpu final : public Backend {
 public:
  Gpu(int index, const Host& host, int multiprocessors)
      : index_(index), host_(host), multiprocessors_(multiprocessors) {}

  void* allocate(std::size_t bytes) const override { return host_.allocate(bytes); }
  void release(void* memory) const override { host_.release(memory); }

  int64_t panel_columns() const override { return kTilings[1].extent; }

#define X(Args) \
  void run(const Args& args) const override { cuda::run(queue(), args); }
  SAMEBITS_KERNELS(X)
#undef X

  using Backend::try_run;
#define X(Args) \
  bool try_run(const Args& args) const override { return cuda::try_run(queue(), args); }
  X(ScaledSumArgs<float>)
  X(NormArgs<float>)
  X(NormGradientArgs<float>)
  X(WindowAverageArgs<float>)
  X(WindowMaximaGradientArgs<float>)
  X(CellStepArgs<float>)
  X(LikelihoodArgs<float>)
  X(LikelihoodGradientArgs<float>)
  X(DistanceArgs<float>)
  X(DistanceGradientArgs<float>)
#undef X

  void run_for_all(const MapArgs& model, std::span<const TensorEntry> entries) const override {
    cuda::run_for_all(queue(), model, entries);
  }
  void run_for_all(const OptimizerStep& step, std::span<const TensorEntry> entries) const override {
    cuda::run_for_all(queue(), step, entries);
  }
  void run_for_all(const Unscaling& unscaling,
                   std::span<const TensorEntry> entries) const override {
    cuda::run_for_all(queue(), unscaling, entries);
  }
  void run_for_all(const ListNorm& norm, std::span<const TensorEntry> entries) const override {
    cuda::run_for_all(queue(), norm, entries);
  }
  void assert_within(const View<const int64_t>& indices, int64_t low, int64_t end,
                     int64_t* wrapped) const override {
    cuda::assert_within(queue(), indices, low, end, wrapped);
  }
  void upload(uint64_t* to, std::span<const uint64_t> words) const override {
    cuda::upload(queue(), to, words);
  }
  void copy_indirectly(void* to, const uint64_t* address, int64_t bytes) const override {
    cuda::copy_indirectly(queue(), to, address, bytes);
  }
  void tune(const Tuning& tuning) override { tuning_ = tuning; }

 private:
  Queue queue() const {
    // This library has its own copy of the CUDA runtime, and the host may have set its device only
    // in another.
    check(cudaSetDevice(index_), "cudaSetDevice");
    return {*this, host_, static_cast<cudaStream_t>(host_.stream()), multiprocessors_, tuning_};
  }

  int index_;
  const Host& host_;
  int multiprocessors_;
  Tuning tuning_;
};

Backend* open(int index, const Host& host) {
  const auto attribute = [&](cudaDeviceAttr name) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, name, index), "cudaDeviceGetAttribute");
    return value;
  };
  const int major = attribute(cudaDevAttrComputeCapabilityMajor);
  const int minor = attribute(cudaDevAttrComputeCapabilityMinor);
  if (10 * major + minor < kOldestCapability) {
    throw std::runtime_error("its compute capability is " + std::to_string(major) + '.' +
                             std::to_string(minor) + ", and samebits needs 7.5 or newer");
  }
  check(cudaSetDevice(index), "cudaSetDevice");
  cudaFuncAttributes found{};
  check(cudaFuncGetAttributes(&found, entry<Probe>), "loading a kernel");
  return new Gpu(index, host, attribute(cudaDevAttrMultiProcessorCount));
}

}  // namespace
}  // namespace samebits::cuda

samebits::cuda::Backend* samebits_open_gpu(int index, const samebits::cuda::Host& host,
                                           std::string& obstacle) {
  try {
    return samebits::cuda::open(index, host);
  } catch (const std::runtime_error& error) {
    obstacle = error.what();
    if (obstacle.starts_with("samebits: ")) obstacle.erase(0, obstacle.find(' ') + 1);
    return nullptr;
  }
}
