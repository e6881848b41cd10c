// Every body that `for_each` can run. Only the backends include this.
#pragma once

#include "spec/blocked_solves.h"
#include "spec/complex.h"
#include "spec/ctc.h"
#include "spec/for_each.h"
#include "spec/fourier_lines.h"
#include "spec/grid.h"
#include "spec/jacobi.h"
#include "spec/ldl.h"
#include "spec/linear_algebra.h"
#include "spec/optimizers.h"
#include "spec/ordering.h"
#include "spec/ranges.h"
#include "spec/regions.h"
#include "spec/samplers.h"
#include "spec/scatter.h"
#include "spec/variance.h"

// Rows are X(type).
// clang-format off
#define SAMEBITS_BODIES_OF_TYPE(X, T)                                                             \
  X(SortedScatter<T>) X(SortKeys<T>) X(RunningExtreme<T>) X(GridTaps<T>) X(TapSums<T>)            \
  X(FractionalMaxima<T>) X(RegionWeights<T>) X(RegionSums<T>) X(RegionGradient<T>)         \
  X(CtcStep<T>) X(MeasureBlocks<T>) X(FinishVariance<T>) X(SearchSorted<T>)                       \
  X(ExtremeScatter<T>) X(WeightedRowSums<T>) X(BinOf<T>) X(ComplexProduct<T>)                     \
  X(FourierLines<T>) X(EvenlySpaced<T>)

#define SAMEBITS_FOR_EACH_BODIES(X)                                                                   \
  SAMEBITS_BODIES_OF_TYPE(X, float) SAMEBITS_BODIES_OF_TYPE(X, double)                            \
  X(Samples) X(RunningLogSum) X(RootsOfUnity) X(WrappedChirp)                                      \
  X(Substitution) X(SubstituteBlock) X(CholeskyBlock) X(MakeReflector) X(ApplyReflector)          \
  X(ChoosePivot) X(EliminateRow) X(PivotOrder) X(JacobiRound) X(ChooseRotations)                  \
  X(RotateBothSides) X(FactorLdl) X(SolveLdl) X(ScaleUpdate)
// clang-format on
