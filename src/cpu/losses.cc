// The fused negative log likelihood. For a small batch, the dozen ops that it replaces would cost
// far more than their arithmetic. A target out of range is left to those ops, which report it.
#include "spec/losses.h"

#include <vector>

#include "cpu/kernels.h"

namespace samebits::cpu {
namespace {

// Calls use(sample, position, target) for each target that is not ignored. Returns false at one
// that is out of range.
template <class T, class Use>
bool for_each_target(const Likelihood<T>& likelihood, const Use& use) {
  const IeeeScope scope;
  for (int64_t sample = 0; sample < likelihood.targets.size(0); ++sample) {
    for (int64_t position = 0; position < likelihood.targets.size(1); ++position) {
      const int64_t target = likelihood.targets(sample, position);
      if (target == likelihood.ignored_target) continue;
      if (target < 0 || target >= likelihood.classes) return false;
      use(sample, position, target);
    }
  }
  return true;
}

}  // namespace

template <class T>
bool try_run(const Machine& machine, const LikelihoodArgs<T>& args) {
  const Likelihood<T>& likelihood = args.likelihood;
  const int64_t count = likelihood.targets.layout.count();
  std::vector<T> terms(2 * count);  // the losses, then the weights
  const bool valid =
      for_each_target(likelihood, [&](int64_t sample, int64_t position, int64_t target) {
        const int64_t i = sample * likelihood.targets.size(1) + position;
        terms[count + i] = likelihood.weight_of(target);
        terms[i] = -(terms[count + i] * args.x(sample, target, position));
      });
  if (!valid) return false;
  T sums[2];
  const Lines<const T> lines{terms.data(), {{2, count}}, {{count, 1}}};
  run(machine, SumArgs<T>{Term::value, lines, lines, nullptr, sums});
  const IeeeScope scope;
  *args.loss = likelihood.mean ? sums[0] / sums[1] : sums[0];
  *args.total_weight = sums[1];
  return true;
}

template <class T>
bool try_run(const Machine& machine, const LikelihoodGradientArgs<T>& args) {
  const Likelihood<T>& likelihood = args.likelihood;
  const Output<T> d_x{args.d_x, Layout::contiguous({likelihood.targets.size(0), likelihood.classes,
                                                    likelihood.targets.size(1)})};
  run(machine, MapArgs{Function::identity, type_of<T>(), d_x, {0.0}});
  return for_each_target(likelihood, [&](int64_t sample, int64_t position, int64_t target) {
    const T share = likelihood.mean ? *args.d_loss / *args.total_weight : *args.d_loss;
    d_x(sample, target, position) = -(likelihood.weight_of(target) * share);
  });
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_FUSED_KERNEL, LikelihoodArgs)
SAMEBITS_REAL_TYPES(SAMEBITS_CPU_FUSED_KERNEL, LikelihoodGradientArgs)

}  // namespace samebits::cpu
