// Chooses a GEMM's plan on the host, by a rough estimate of each candidate's cycles.
#include "cuda/gemm_plan.h"

#include <algorithm>

#include "spec/sums.h"

namespace samebits::cuda {
namespace {

constexpr int64_t kSpans[] = {kChainLength * kChainGroup * kChainGroup, kChainLength* kChainGroup,
                              kChainLength};
constexpr int64_t kMostTotals = int64_t{1} << 26;

// Round figures for one multiprocessor. The estimates only rank the plans.
constexpr double kProductsPerCycle = 128;
constexpr double kBytesPerCycle = 12;
constexpr double kLaunchCycles = 4000;
constexpr int64_t kStartInTerms = 32;

double estimated_cycles(const GemmShape& shape, const GemmPlan& plan, int multiprocessors) {
  const Tiling& tiling = kTilings[plan.tiling];
  const bool tiled = plan.tiling != kUntiled;
  const int64_t tiles = tiled ? shape.batches * ceil_div(shape.rows, tiling.extent) *
                                    ceil_div(shape.columns, tiling.extent)
                              : ceil_div(shape.outputs(), kUntiledThreads);
  const int64_t outputs = tiled ? tiling.extent * tiling.extent : kUntiledThreads;
  const int64_t terms = round_up(lesser(plan.span, shape.terms), tiling.depth) + kStartInTerms;
  const int64_t waves = ceil_div(tiles * plan.splits, multiprocessors);
  const double products = static_cast<double>(waves * outputs) * static_cast<double>(terms);
  const double cycles = products / kProductsPerCycle / tiling.efficiency;
  if (plan.splits == 1) return cycles;
  const double bytes = 2.0 * sizeof(float) * static_cast<double>(plan.splits * shape.outputs());
  return cycles + kLaunchCycles + bytes / kBytesPerCycle / multiprocessors +
         20.0 * static_cast<double>(plan.splits);
}

}  // namespace

GemmPlan plan_gemm(const GemmShape& shape, int largest_tiling, int multiprocessors,
                   const Tuning& tuning) {
  GemmPlan best{};
  double least = HUGE_VAL;
  for (const int64_t span : kSpans) {
    const int64_t splits = std::max<int64_t>(ceil_div(shape.terms, span), 1);
    const bool affordable = span == kSpans[0] || splits * shape.outputs() <= kMostTotals;
    if (tuning.span != 0 ? span != tuning.span : !affordable) continue;
    for (int tiling = largest_tiling; tiling <= kUntiled; ++tiling) {
      if (tuning.tiling >= 0 && tiling != std::max(tuning.tiling, largest_tiling)) continue;
      const GemmPlan plan{tiling, span, splits};
      const double cycles = estimated_cycles(shape, plan, multiprocessors);
      if (cycles >= least) continue;
      least = cycles;
      best = plan;
    }
  }
  return best;
}

}  // namespace samebits::cuda
