#include "trace/mark.h"

namespace samebits::trace {

Mark::Mark(const Op& op, uint64_t index, uint64_t step)
    : index(index),
      step(step),
      inputs(op.arguments),
      outputs(0),
      shapes(0),
      generator(op.generator),
      in_optimizer(op.has(Op::kOptimizer)) {
  for (const Value& value : op.inputs) inputs = combine(inputs, value.digest);
  for (const Value& value : op.outputs) {
    outputs = combine(outputs, value.digest);
    shapes = combine(shapes, digest_bytes(value.sizes));
  }
  const uint64_t when = op.has(Op::kSideThread) ? 0 : step + 1;
  const uint64_t what =
      combine(op.name->hash + (op.flags & (Op::kBackward | Op::kGradients)), when);
  const uint64_t where = combine(what, op.module->hash);
  site = combine(where, op.stack);
  loose_site = combine(where, shapes);
  work = combine(inputs + when, outputs);
  // An extra draw takes the very numbers that another line gets in the other run.
  if (op.has(Op::kDraws)) work = combine(work + generator, op.stack);
}

}  // namespace samebits::trace
