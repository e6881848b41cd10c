// The GPU's kernels. Each is in the file that has the same name as the CPU's.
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
void run(const Queue& queue, const EachArgs& args);

void run_for_all(const Queue& queue, const MapArgs& model, std::span<const MapTensors> entries);
void assert_within(const Queue& queue, const View<const int64_t>& indices, int64_t low,
                   int64_t end);

}  // namespace samebits::cuda
