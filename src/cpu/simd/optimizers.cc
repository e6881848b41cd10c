// The inner loop of cpu/optimizers.cc: one pass over a parameter, its gradient and its states.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {

#include "spec/optimizers.inc"

template <class T>
void optimizer_range(const OptimizerArgs<T>& shared, const spec::StepFactors<T>& factors,
                     int64_t begin, int64_t end) {
  // A copy, which the stores below cannot be taken to change.
  const OptimizerArgs<T> args = shared;
  const float* scale = args.settings.grad_scale;
  for (int64_t i = begin; i < end; i += kLanes<T>) {
    const int64_t rest = end - i;
    Vector<T> states[kMaxOptimizerStates];
#pragma GCC unroll 3
    for (int k = 0; k < kMaxOptimizerStates; ++k) {
      states[k] = k < args.state_count ? load(args.states[k] + i, rest) : T(0);
    }
    Vector<T> g = load(args.gradient + i, rest);
    if (scale != nullptr) store(args.gradient + i, g = g / T(*scale), rest);
    const Vector<T> x = load(args.x + i, rest);
    store(args.x + i, SAMEBITS_SIMD::optimizer_step(args.settings, factors, x, g, states), rest);
#pragma GCC unroll 3
    for (int k = 0; k < kMaxOptimizerStates; ++k) {
      if (k < args.state_count) store(args.states[k] + i, states[k], rest);
    }
  }
}

SAMEBITS_INSTANTIATE(optimizer_range)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
