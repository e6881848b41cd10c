// The CPU's kernels. Each runs its tuned form where `simd` is set, and otherwise calls the spec
// function for each output.
#pragma once

#include "cpu/simd.h"
#include "cpu/threads.h"
#include "spec/device.h"

namespace samebits::cpu {

struct Machine {
  const ThreadPool& pool;
  const Simd* simd;
};

void run(const Machine& machine, const MapArgs& args);
void run(const Machine& machine, const SumArgs<float>& args);
void run(const Machine& machine, const SumArgs<double>& args);
template <class T>
void run(const Machine& machine, const ExtremeArgs<T>& args);
template <class T>
void run(const Machine& machine, const ScanArgs<T>& args);
void run(const Machine& machine, const MatmulArgs& args);
void run(const Machine& machine, const ConvolutionArgs& args);
void run(const Machine& machine, const WindowArgs& args);
void run(const Machine& machine, const ScatterArgs& args);
void run(const Machine& machine, const SoftmaxArgs& args);
void run(const Machine& machine, const AttentionArgs& args);
void run(const Machine& machine, const AttentionGradientArgs& args);
void run(const Machine& machine, const CellArgs& args);
void run(const Machine& machine, const RandomArgs& args);
void run(const Machine& machine, const DigestArgs& args);
void run(const Machine& machine, const ForEachArgs& args);

bool try_run(const Machine& machine, const NormArgs& args);
bool try_run(const Machine& machine, const NormGradientArgs& args);

}  // namespace samebits::cpu
