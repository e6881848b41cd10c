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
void run(const Machine& machine, const RandomArgs& args);
void run(const Machine& machine, const DigestArgs& args);
void run(const Machine& machine, const ForEachArgs& args);
// clang-format off
template <class T> void run(const Machine& machine, const SumArgs<T>& args);
template <class T> void run(const Machine& machine, const ExtremeArgs<T>& args);
template <class T> void run(const Machine& machine, const ScanArgs<T>& args);
template <class T> void run(const Machine& machine, const MatmulArgs<T>& args);
template <class T> void run(const Machine& machine, const ConvolutionArgs<T>& args);
template <class T> void run(const Machine& machine, const WindowArgs<T>& args);
template <class T> void run(const Machine& machine, const ScatterArgs<T>& args);
template <class T> void run(const Machine& machine, const SoftmaxArgs<T>& args);
template <class T> void run(const Machine& machine, const OptimizerArgs<T>& args);
template <class T> void run(const Machine& machine, const CellArgs<T>& args);
template <class T> void run(const Machine& machine, const AttentionArgs<T>& args);
template <class T> void run(const Machine& machine, const AttentionGradientArgs<T>& args);

bool try_run(const Machine& machine, const Samples& args);
bool try_run(const Machine& machine, const LuArgs& args);
bool try_run(const Machine& machine, const ReflectArgs& args);
bool try_run(const Machine& machine, const JacobiRound& round);
bool try_run(const Machine& machine, const EigenArgs& args);
bool try_run(const Machine& machine, const SvdArgs& args);
template <class T> bool try_run(const Machine& machine, const SortArgs<T>& args);
template <class T> bool try_run(const Machine& machine, const StatisticArgs<T>& args);
template <class T> bool try_run(const Machine& machine, const SoftmaxArgs<T>& args);
template <class T> bool try_run(const Machine& machine, const ColumnSoftmaxArgs<T>& args);
template <class T> bool try_run(const Machine& machine, const RowDistanceArgs<T>& args);
template <class T> bool try_run(const Machine& machine, const RowDistanceGradientArgs<T>& args);
template <class T> bool try_run(const Machine& machine, const FourierArgs<T>& args);
template <class T> bool try_run(const Machine& machine, const NormArgs<T>& args);
template <class T> bool try_run(const Machine& machine, const NormGradientArgs<T>& args);
template <class T> bool try_run(const Machine& machine, const PanelCellStepArgs<T>& args);
template <class T> bool try_run(const Machine& machine, const ScatterOntoZerosArgs<T>& args);
template <class T> bool try_run(const Machine& machine, const LikelihoodArgs<T>& args);
template <class T> bool try_run(const Machine& machine, const LikelihoodGradientArgs<T>& args);
// clang-format on

// Each kernel's file ends by instantiating it, for the types that spec/device.h lists.
#define SAMEBITS_CPU_KERNEL(Args) template void run(const Machine&, const Args&);
#define SAMEBITS_CPU_FUSED_KERNEL(Args) template bool try_run(const Machine&, const Args&);

}  // namespace samebits::cpu
