// The maps of everyday training: float32, four elements a thread, many tensors a launch.
#include "cuda/map.h"

#include <utility>

#include "cuda/kernels.h"

namespace samebits::cuda {
namespace {

template <bool kWithTranscendentals>
struct Everyday {
  using Value = float;
  static constexpr int kWidth = 4;

  static bool has(Function function) {
#define X(name, arity) +1
    // The enumeration lists them in this order.
    constexpr int kAlgebraic = SAMEBITS_ALGEBRAIC_FUNCTIONS(X);
    constexpr int kTranscendental = SAMEBITS_FLOAT32_FUNCTIONS(X);
#undef X
    return static_cast<int>(function) < kAlgebraic + (kWithTranscendentals ? kTranscendental : 0);
  }

  static SAMEBITS_DEVICE void apply(Function function, const Quad* inputs, Quad& results) {
    if constexpr (kWithTranscendentals) {
      switch (function) {
        SAMEBITS_ALGEBRAIC_FUNCTIONS(SAMEBITS_PLAIN_CASE)
        SAMEBITS_FLOAT32_FUNCTIONS(SAMEBITS_PLAIN_CASE)
        default: break;
      }
    } else {
      switch (function) {
        SAMEBITS_ALGEBRAIC_FUNCTIONS(SAMEBITS_PLAIN_CASE)
        default: break;
      }
    }
  }
};

const Operand& operand_of(const MapArgs& args, int k) { return k == 0 ? args.out : args.in[k - 1]; }

MapArgs with_tensors(MapArgs args, const MapTensors& entry) {
  for (int k = 0; k <= arity(args.function); ++k) {
    Operand& operand = k == 0 ? args.out : args.in[k - 1];
    operand.data = entry.data[k];
    if (operand.data != nullptr) operand.layout[0].size = entry.count;
  }
  return args;
}

}  // namespace

// Follows the output's memory, and merges the dimensions that every tensor allows.
MapPlan plan_map(const MapArgs& args, MapTensors& row) {
  MapPlan plan{args.function, arity(args.function)};
  for (int k = 0; k <= plan.arity; ++k) {
    const Operand& operand = operand_of(args, k);
    plan.types[k] = operand.type;
    plan.constants[k] = operand.constant;
    row.data[k] = operand.data;
  }
  plan.rows = row.count = 1;
  const MemoryOrder order(args.out.layout);
  for (const int d : std::span(order.dims, args.out.layout.rank)) {
    const int64_t size = args.out.layout[d].size;
    if (size == 1) continue;
    int64_t strides[kMapOperands] = {};
    bool continues = true;
    for (int k = 0; k <= plan.arity; ++k) {
      if (row.data[k] != nullptr) strides[k] = operand_of(args, k).layout[d].stride;
      continues = continues && plan.steps[k] == size * strides[k];
    }
    if (!continues && row.count != 1) {
      plan.outer_sizes[plan.outer_rank] = Divider(row.count);
      std::copy_n(plan.steps, kMapOperands, plan.outer_strides[plan.outer_rank++]);
      plan.rows *= std::exchange(row.count, 1);
    }
    row.count *= size;
    std::copy_n(strides, kMapOperands, plan.steps);
  }
  return plan;
}

void run(const Queue& queue, const MapArgs& args) {
  if (args.compute == Type::float32 && Everyday<true>::has(args.function)) {
    return launch_map<Everyday<true>>(queue, args);
  }
  run_rare_map(queue, args);
}

void run_for_all(const Queue& queue, const MapArgs& model, std::span<const MapTensors> entries) {
  if (model.compute != Type::float32 || !Everyday<false>::has(model.function)) {
    for (const MapTensors& entry : entries) run(queue, with_tensors(model, entry));
    return;
  }
  constexpr std::size_t kEntries = 40;
  MapTensors row{};
  MapPlan plan = plan_map(model, row);
  for (int k = 0; k <= plan.arity; ++k) {
    if (row.data[k] != nullptr) plan.steps[k] = operand_of(model, k).layout[0].stride;
  }
  for (std::size_t first = 0; first < entries.size(); first += kEntries) {
    MapKernel<Everyday<false>, kEntries> kernel{plan};
    for (std::size_t i = first; i < std::min(first + kEntries, entries.size()); ++i) {
      kernel.add(entries[i]);
    }
    kernel.start(queue);
  }
}

}  // namespace samebits::cuda
