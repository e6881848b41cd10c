// Every body that `for_each` can run. Only the backends include this.
#pragma once

#include "spec/ctc.h"
#include "spec/for_each.h"
#include "spec/grid.h"
#include "spec/jacobi.h"
#include "spec/linear_algebra.h"
#include "spec/optimizers.h"
#include "spec/ordering.h"
#include "spec/regions.h"
#include "spec/samplers.h"
#include "spec/scatter.h"
#include "spec/variance.h"

// Rows are X(type).
// clang-format off
#define SAMEBITS_BODIES_OF_TYPE(X, T)                                                             \
  X(SortedScatter<T>) X(SortKeys<T>) X(RunningExtreme<T>) X(GridTaps<T>) X(TapSums<T>)            \
  X(FractionalMaxima<T>) X(RegionWeights<T>) X(RegionSums<T>) X(RegionGradient<T>)         \
  X(CtcStep<T>) X(MeasureBlocks<T>) X(FinishVariance<T>)

#define SAMEBITS_FOR_EACH_BODIES(X)                                                                   \
  SAMEBITS_BODIES_OF_TYPE(X, float) SAMEBITS_BODIES_OF_TYPE(X, double)                            \
  X(Samples) X(RunningLogSum)                                                                     \
  X(CholeskyColumn) X(Substitution) X(MakeReflector) X(ApplyReflector) X(ChoosePivot)             \
  X(EliminateRow) X(PivotOrder) X(JacobiRound) X(ChooseRotations) X(RotateBothSides) X(ScaleUpdate)
// clang-format on
