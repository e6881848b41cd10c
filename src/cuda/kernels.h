// The GPU's kernels. Each is in the file that has the same name as the CPU's, or as its spec's.
#pragma once

#include "cuda/launch.h"

namespace samebits::cuda {

void run(const Queue& queue, const MapArgs& args);
template <class T>
void run(const Queue& queue, const SumArgs<T>& args);
template <class T>
void run(const Queue& queue, const ExtremeArgs<T>& args);
template <class T>
void run(const Queue& queue, const ScanArgs<T>& args);
void run(const Queue& queue, const MatmulArgs& args);
void run(const Queue& queue, const ConvolutionArgs& args);
void run(const Queue& queue, const WindowArgs& args);
void run(const Queue& queue, const ScatterArgs& args);
void run(const Queue& queue, const SoftmaxArgs& args);
void run(const Queue& queue, const AttentionArgs& args);
void run(const Queue& queue, const AttentionGradientArgs& args);
void run(const Queue& queue, const CellArgs& args);
void run(const Queue& queue, const RandomArgs& args);
void run(const Queue& queue, const DigestArgs& args);
void run(const Queue& queue, const ForEachArgs& args);

// The shortcuts of spec/device.h. Those called `run` take every call.
void run(const Queue& queue, const ScaledSumArgs& args);
bool try_run(const Queue& queue, const NormArgs& args);
bool try_run(const Queue& queue, const NormGradientArgs& args);
void run(const Queue& queue, const WindowAverageArgs& args);
void run(const Queue& queue, const WindowMaximaGradientArgs& args);
bool try_run(const Queue& queue, const CellStepArgs& args);
void run(const Queue& queue, const LikelihoodArgs& args);
void run(const Queue& queue, const LikelihoodGradientArgs& args);
void run(const Queue& queue, const DistanceArgs& args);
void run(const Queue& queue, const DistanceGradientArgs& args);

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
