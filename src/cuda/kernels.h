// The GPU's kernels. Each is in the file that has the same name as the CPU's, or as its spec's.
#pragma once

#include "cuda/launch.h"

namespace samebits::cuda {

void run(const Queue& queue, const MapArgs& args);
void run(const Queue& queue, const RandomArgs& args);
void run(const Queue& queue, const DigestArgs& args);
void run(const Queue& queue, const ForEachArgs& args);
// clang-format off
template <class T> void run(const Queue& queue, const SumArgs<T>& args);
template <class T> void run(const Queue& queue, const ExtremeArgs<T>& args);
template <class T> void run(const Queue& queue, const ScanArgs<T>& args);
template <class T> void run(const Queue& queue, const MatmulArgs<T>& args);
template <class T> void run(const Queue& queue, const ConvolutionArgs<T>& args);
template <class T> void run(const Queue& queue, const WindowArgs<T>& args);
template <class T> void run(const Queue& queue, const ScatterArgs<T>& args);
template <class T> void run(const Queue& queue, const SoftmaxArgs<T>& args);
template <class T> void run(const Queue& queue, const OptimizerArgs<T>& args);
template <class T> void run(const Queue& queue, const CellArgs<T>& args);
template <class T> void run(const Queue& queue, const AttentionArgs<T>& args);
template <class T> void run(const Queue& queue, const AttentionGradientArgs<T>& args);

template <class T> bool try_run(const Queue& queue, const ScaledSumArgs<T>& args);
template <class T> bool try_run(const Queue& queue, const NormArgs<T>& args);
template <class T> bool try_run(const Queue& queue, const NormGradientArgs<T>& args);
template <class T> bool try_run(const Queue& queue, const WindowAverageArgs<T>& args);
template <class T> bool try_run(const Queue& queue, const WindowMaximaGradientArgs<T>& args);
template <class T> bool try_run(const Queue& queue, const CellStepArgs<T>& args);
template <class T> bool try_run(const Queue& queue, const LikelihoodArgs<T>& args);
template <class T> bool try_run(const Queue& queue, const LikelihoodGradientArgs<T>& args);
template <class T> bool try_run(const Queue& queue, const DistanceArgs<T>& args);
template <class T> bool try_run(const Queue& queue, const DistanceGradientArgs<T>& args);
// clang-format on

// Each kernel's file ends by instantiating it, for the types that spec/device.h lists. The fused
// kernels are built for float32 alone, since each type adds to the time that nvcc takes.
#define SAMEBITS_FLOAT32(X, Args) X(Args<float>)
#define SAMEBITS_CUDA_KERNEL(Args) template void run(const Queue&, const Args&);
#define SAMEBITS_CUDA_FUSED_KERNEL(Args) template bool try_run(const Queue&, const Args&);

// Those of cuda/backend.h.
void run_for_all(const Queue& queue, const MapArgs& model, std::span<const TensorEntry> entries);
void run_for_all(const Queue& queue, const OptimizerStep& step,
                 std::span<const TensorEntry> entries);
void run_for_all(const Queue& queue, const Unscaling& unscaling,
                 std::span<const TensorEntry> entries);
void run_for_all(const Queue& queue, const ListNorm& norm, std::span<const TensorEntry> entries);
void assert_within(const Queue& queue, const View<const int64_t>& indices, int64_t low, int64_t end,
                   int64_t* wrapped);
void upload(const Queue& queue, uint64_t* to, std::span<const uint64_t> words);
void copy_indirectly(const Queue& queue, void* to, const uint64_t* address, int64_t bytes);

}  // namespace samebits::cuda
