// The kernels that a backend supplies. Ops are composed from these alone.
//
// A kernel is named by the struct of its arguments, and its result is defined beside that struct.
// To give a kernel another element type, widen its row below and instantiate it in each backend.
#pragma once

#include <cstddef>
#include <memory>

#include "spec/element_type.h"
#include "spec/layout.h"

namespace samebits {

struct DigestArgs;
struct EigenArgs;
struct ForEachArgs;
struct JacobiRound;
struct LuArgs;
struct MapArgs;
struct RandomArgs;
struct ReflectArgs;
struct Samples;
struct SvdArgs;
// clang-format off
template <class T> struct AttentionArgs;
template <class T> struct AttentionGradientArgs;
template <class T> struct CellArgs;
template <class T> struct CellStepArgs;
template <class T> struct ColumnSoftmaxArgs;
template <class T> struct ConvolutionArgs;
template <class T> struct DistanceArgs;
template <class T> struct DistanceGradientArgs;
template <class T> struct ExtremeArgs;
template <class T> struct FourierArgs;
template <class T> struct LikelihoodArgs;
template <class T> struct LikelihoodGradientArgs;
template <class T> struct MatmulArgs;
template <class T> struct NormArgs;
template <class T> struct NormGradientArgs;
template <class T> struct OptimizerArgs;
template <class T> struct PanelCellStepArgs;
template <class T> struct RowDistanceArgs;
template <class T> struct RowDistanceGradientArgs;
template <class T> struct ScaledSumArgs;
template <class T> struct ScanArgs;
template <class T> struct ScatterArgs;
template <class T> struct ScatterOntoZerosArgs;
template <class T> struct SoftmaxArgs;
template <class T> struct SortArgs;
template <class T> struct StatisticArgs;
template <class T> struct SumArgs;
template <class T> struct WindowArgs;
template <class T> struct WindowAverageArgs;
template <class T> struct WindowMaximaGradientArgs;

#define SAMEBITS_REAL_TYPES(X, Args) X(Args<float>) X(Args<double>)
#define SAMEBITS_16_BIT_TYPES(X, Args) X(Args<Float16>) X(Args<BFloat16>)
#define SAMEBITS_STORED_TYPES(X, Args) SAMEBITS_REAL_TYPES(X, Args) SAMEBITS_16_BIT_TYPES(X, Args)
#define SAMEBITS_KEY_TYPES(X, Args) SAMEBITS_REAL_TYPES(X, Args) X(Args<int32_t>) X(Args<int64_t>)

// Every backend has these.
#define SAMEBITS_KERNELS(X)                      \
  X(MapArgs)                                     \
  X(RandomArgs)                                  \
  X(DigestArgs)                                  \
  X(ForEachArgs)                                 \
  SAMEBITS_STORED_TYPES(X, SumArgs)              \
  SAMEBITS_REAL_TYPES(X, ExtremeArgs)            \
  SAMEBITS_REAL_TYPES(X, ScanArgs)               \
  SAMEBITS_STORED_TYPES(X, MatmulArgs)           \
  SAMEBITS_REAL_TYPES(X, ConvolutionArgs)        \
  SAMEBITS_REAL_TYPES(X, WindowArgs)             \
  SAMEBITS_REAL_TYPES(X, ScatterArgs)            \
  SAMEBITS_REAL_TYPES(X, SoftmaxArgs)            \
  SAMEBITS_REAL_TYPES(X, OptimizerArgs)          \
  SAMEBITS_REAL_TYPES(X, CellArgs)               \
  SAMEBITS_REAL_TYPES(X, AttentionArgs)          \
  SAMEBITS_REAL_TYPES(X, AttentionGradientArgs)

// Fused kernels, for results that an op can also compose from those above. A backend may lack any.
#define SAMEBITS_CPU_FUSED_KERNELS(X)              \
  X(Samples)                                       \
  X(LuArgs)                                        \
  X(ReflectArgs)                                   \
  X(EigenArgs)                                     \
  X(SvdArgs)                                       \
  X(JacobiRound)                                   \
  SAMEBITS_KEY_TYPES(X, SortArgs)                  \
  SAMEBITS_KEY_TYPES(X, StatisticArgs)             \
  SAMEBITS_16_BIT_TYPES(X, SoftmaxArgs)            \
  SAMEBITS_REAL_TYPES(X, ColumnSoftmaxArgs)        \
  SAMEBITS_REAL_TYPES(X, RowDistanceArgs)          \
  SAMEBITS_REAL_TYPES(X, RowDistanceGradientArgs)  \
  SAMEBITS_REAL_TYPES(X, FourierArgs)              \
  SAMEBITS_STORED_TYPES(X, NormArgs)               \
  SAMEBITS_STORED_TYPES(X, NormGradientArgs)       \
  SAMEBITS_REAL_TYPES(X, PanelCellStepArgs)        \
  SAMEBITS_REAL_TYPES(X, ScatterOntoZerosArgs)     \
  SAMEBITS_REAL_TYPES(X, LikelihoodArgs)           \
  SAMEBITS_REAL_TYPES(X, LikelihoodGradientArgs)

#define SAMEBITS_FUSED_KERNELS(X)                  \
  SAMEBITS_CPU_FUSED_KERNELS(X)                    \
  SAMEBITS_STORED_TYPES(X, ScaledSumArgs)          \
  SAMEBITS_REAL_TYPES(X, WindowAverageArgs)        \
  SAMEBITS_REAL_TYPES(X, WindowMaximaGradientArgs) \
  SAMEBITS_REAL_TYPES(X, CellStepArgs)             \
  SAMEBITS_REAL_TYPES(X, DistanceArgs)             \
  SAMEBITS_REAL_TYPES(X, DistanceGradientArgs)
// clang-format on

class Device {
 public:
  virtual ~Device() = default;

  virtual void* allocate(std::size_t bytes) const = 0;
  virtual void release(void* memory) const = 0;

  // A GEMM reads its second operand fastest as contiguous matrices of this many columns.
  virtual int64_t panel_columns() const = 0;

#define X(Args) virtual void run(const Args& args) const = 0;
  SAMEBITS_KERNELS(X)
#undef X

// False means that nothing was done.
#define X(Args) \
  virtual bool try_run(const Args& /*args*/) const { return false; }
  SAMEBITS_FUSED_KERNELS(X)
#undef X
};

// A contiguous temporary in a device's memory, uninitialised.
template <class T>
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
