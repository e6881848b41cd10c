#include "cuda/backend.h"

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

  void run(const MapArgs& args) const override { cuda::run(queue(), args); }
  void run(const SumArgs<float>& args) const override { cuda::run(queue(), args); }
  void run(const SumArgs<double>& args) const override { cuda::run(queue(), args); }
  void run(const ExtremeArgs<float>& args) const override { cuda::run(queue(), args); }
  void run(const ExtremeArgs<double>& args) const override { cuda::run(queue(), args); }
  void run(const ScanArgs<float>& args) const override { cuda::run(queue(), args); }
  void run(const ScanArgs<double>& args) const override { cuda::run(queue(), args); }
  void run(const MatmulArgs& args) const override { cuda::run(queue(), args); }
  void run(const ConvolutionArgs& args) const override { cuda::run(queue(), args); }
  void run(const WindowArgs& args) const override { cuda::run(queue(), args); }
  void run(const ScatterArgs& args) const override { cuda::run(queue(), args); }
  void run(const SoftmaxArgs& args) const override { cuda::run(queue(), args); }
  void run(const AttentionArgs& args) const override { cuda::run(queue(), args); }
  void run(const AttentionGradientArgs& args) const override { cuda::run(queue(), args); }
  void run(const CellArgs& args) const override { cuda::run(queue(), args); }
  void run(const RandomArgs& args) const override { cuda::run(queue(), args); }
  void run(const DigestArgs& args) const override { cuda::run(queue(), args); }
  void run(const ForEachArgs& args) const override { cuda::run(queue(), args); }

  bool try_run(const ScaledSumArgs& args) const override { return take(args); }
  bool try_run(const NormArgs& args) const override { return cuda::try_run(queue(), args); }
  bool try_run(const NormGradientArgs& args) const override { return cuda::try_run(queue(), args); }
  bool try_run(const WindowAverageArgs& args) const override { return take(args); }
  bool try_run(const WindowMaximaGradientArgs& args) const override { return take(args); }
  bool try_run(const CellStepArgs& args) const override { return cuda::try_run(queue(), args); }
  bool try_run(const LikelihoodArgs& args) const override { return take(args); }
  bool try_run(const LikelihoodGradientArgs& args) const override { return take(args); }
  bool try_run(const DistanceArgs& args) const override { return take(args); }
  bool try_run(const DistanceGradientArgs& args) const override { return take(args); }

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
  template <class Args>
  bool take(const Args& args) const {
    cuda::run(queue(), args);
    return true;
  }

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
