// The kernels that a backend supplies. Ops are composed from these alone.
#pragma once

#include <cstddef>
#include <memory>

#include "spec/layout.h"

namespace samebits {

struct AttentionArgs;
struct AttentionGradientArgs;
struct CellArgs;
struct CellStepArgs;
struct ConvolutionArgs;
struct DigestArgs;
struct DistanceArgs;
struct DistanceGradientArgs;
struct ForEachArgs;
struct LikelihoodArgs;
struct LikelihoodGradientArgs;
struct MapArgs;
struct MatmulArgs;
struct NormArgs;
struct NormGradientArgs;
struct RandomArgs;
struct ScaledSumArgs;
struct ScatterArgs;
struct SoftmaxArgs;
struct WindowArgs;
struct WindowAverageArgs;
struct WindowMaximaGradientArgs;
template <class T>
struct ExtremeArgs;
template <class T>
struct ScanArgs;
template <class T>
struct SumArgs;

// Each kernel's result is defined beside its arguments, in the header of the same name.
class Device {
 public:
  virtual ~Device() = default;

  virtual void* allocate(std::size_t bytes) const = 0;
  virtual void release(void* memory) const = 0;

  virtual void run(const MapArgs& args) const = 0;
  virtual void run(const SumArgs<float>& args) const = 0;
  virtual void run(const SumArgs<double>& args) const = 0;
  virtual void run(const ExtremeArgs<float>& args) const = 0;
  virtual void run(const ExtremeArgs<double>& args) const = 0;
  virtual void run(const ScanArgs<float>& args) const = 0;
  virtual void run(const ScanArgs<double>& args) const = 0;
  virtual void run(const MatmulArgs& args) const = 0;
  virtual void run(const ConvolutionArgs& args) const = 0;
  virtual void run(const WindowArgs& args) const = 0;
  virtual void run(const ScatterArgs& args) const = 0;
  virtual void run(const SoftmaxArgs& args) const = 0;
  virtual void run(const AttentionArgs& args) const = 0;
  virtual void run(const AttentionGradientArgs& args) const = 0;
  virtual void run(const CellArgs& args) const = 0;
  virtual void run(const RandomArgs& args) const = 0;
  virtual void run(const DigestArgs& args) const = 0;
  virtual void run(const ForEachArgs& args) const = 0;

  // Shortcuts for what ops can compose from the kernels above. False means that nothing was done.
  virtual bool try_run(const ScaledSumArgs& /*args*/) const { return false; }
  virtual bool try_run(const NormArgs& /*args*/) const { return false; }
  virtual bool try_run(const NormGradientArgs& /*args*/) const { return false; }
  virtual bool try_run(const WindowAverageArgs& /*args*/) const { return false; }
  virtual bool try_run(const WindowMaximaGradientArgs& /*args*/) const { return false; }
  virtual bool try_run(const CellStepArgs& /*args*/) const { return false; }
  virtual bool try_run(const LikelihoodArgs& /*args*/) const { return false; }
  virtual bool try_run(const LikelihoodGradientArgs& /*args*/) const { return false; }
  virtual bool try_run(const DistanceArgs& /*args*/) const { return false; }
  virtual bool try_run(const DistanceGradientArgs& /*args*/) const { return false; }
};

// A contiguous temporary in a device's memory, uninitialised.
template <class T = float>
class Scratch : public View<T> {
 public:
  Scratch(const Device& device, const Layout& shape)
      : View<T>{static_cast<T*>(device.allocate(shape.count() * sizeof(T))), shape.packed()},
        device_(device) {}
  Scratch(const Device& device, int64_t count) : Scratch(device, Layout::contiguous({count})) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { device_.release(this->data); }

 private:
  const Device& device_;
};

}  // namespace samebits
