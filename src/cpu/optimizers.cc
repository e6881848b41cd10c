// One step of a fused optimizer for one parameter. The threads share its elements, and
// simd/optimizers.cc updates them in one pass.
#include "cpu/kernels.h"

namespace samebits::cpu {
namespace {

template <class T>
void step_by_spec(const OptimizerArgs<T>& args, const spec::StepFactors<T>& factors, int64_t begin,
                  int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    T states[kMaxOptimizerStates] = {};
    for (int k = 0; k < args.state_count; ++k) states[k] = args.states[k][i];
    if (args.settings.grad_scale != nullptr) args.gradient[i] /= *args.settings.grad_scale;
    args.x[i] = spec::optimizer_step(args.settings, factors, args.x[i], args.gradient[i], states);
    for (int k = 0; k < args.state_count; ++k) args.states[k][i] = states[k];
  }
}

}  // namespace

template <class T>
void run(const Machine& machine, const OptimizerArgs<T>& args) {
  const OptimizerSettings& settings = args.settings;
  if (settings.found_inf != nullptr && *settings.found_inf == 1) return;
  const auto step =
      machine.simd == nullptr ? step_by_spec<T> : machine.simd->loops<T>().optimizer_range;
  // Threads part at whole cache lines.
  parallel_ranges(machine.pool, ceil_div(args.count, kMaxLanes), 2 * kMaxLanes,
                  [&](int64_t begin, int64_t end) {
                    step(args,
                         spec::step_factors<T>(settings, args.steps == nullptr ? 0 : *args.steps),
                         begin * kMaxLanes, lesser(end * kMaxLanes, args.count));
                  });
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_KERNEL, OptimizerArgs)

}  // namespace samebits::cpu
