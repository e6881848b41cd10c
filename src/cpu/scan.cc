// Cumulative sums and products. The threads share the lines, and each runs the spec.
#include "cpu/kernels.h"
#include "cpu/unbounded.h"

namespace samebits::cpu {
namespace {

template <class Plain, class Unbounded, class T>
void scan_by_spec(const Machine& machine, const ScanArgs<T>& args) {
  const auto plain = [&](int64_t line) { spec::scan_line<Plain>(args, line); };
  if (!args.unbounded) {
    return parallel_each(machine.pool, args.x.lines.count(), 4 * args.x.along.count(), plain);
  }
  fold_unbounded(machine, args.x, plain,
                 [&](int64_t line) { spec::scan_line<Unbounded>(args, line); });
}

}  // namespace

template <class T>
void run(const Machine& machine, const ScanArgs<T>& args) {
  if (args.multiply) {
    scan_by_spec<spec::Multiplication<T>, spec::UnboundedMultiplication<T>>(machine, args);
  } else {
    scan_by_spec<spec::Addition<T>, spec::UnboundedAddition<T>>(machine, args);
  }
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_KERNEL, ScanArgs)

}  // namespace samebits::cpu
