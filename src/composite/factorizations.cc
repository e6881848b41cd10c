#include "composite/factorizations.h"

#include "spec/for_each.h"

namespace samebits::composite {

void reflect(const Device& device, const ReflectArgs& args) {
  if (args.x.layout.count() == 0 || device.try_run(args)) return;
  const auto& [reflection, reflectors, tau, x] = args;
  const bool ascends = reflection == Reflection::factor || reflection == Reflection::ascending;
  for (int64_t step = 0; step < tau.size(1); ++step) {
    const int64_t k = ascends ? step : tau.size(1) - 1 - step;
    int64_t first = reflection == Reflection::accumulate ? lesser(k, x.size(2)) : 0;
    if (reflection == Reflection::factor) {
      for_each(device, x.size(0), 8 * x.size(1), MakeReflector{reflectors, tau, k});
      first = k + 1;
    }
    const Matrices columns = x.narrow(2, first, x.size(2) - first);
    for_each(device, x.size(0) * columns.size(2), 4 * (x.size(1) - k),
             ApplyReflector{reflectors, tau, columns, k});
  }
}

void factor_lu(const Device& device, const LuArgs& args) {
  const Matrices& a = args.a;
  if (a.layout.count() == 0 || device.try_run(args)) return;
  for (int64_t k = 0; k < args.pivots.size(1); ++k) {
    for_each(device, a.size(0), a.size(1) + a.size(2), ChoosePivot{args, k});
    for_each(device, a.size(0) * (a.size(1) - k - 1), a.size(2) - k, EliminateRow{a, k});
  }
}

void play(const Device& device, const JacobiRound& round) {
  if (device.try_run(round)) return;
  for_each(device, round.a.size(0) * round.pairs(), 16 * round.a.size(1), round);
}

}  // namespace samebits::composite
