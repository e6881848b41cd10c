// The pointwise functions of everyday training (see map.h). Each thread moves 16 bytes, and one
// launch can take many tensors.
#include "cuda/map.h"

#include <utility>

#include "cuda/kernels.h"

namespace samebits::cuda {
namespace {

template <class T, bool kWithTranscendentals>
struct Everyday {
  using Value = T;
  static constexpr int kWidth = sizeof(Quad<float>) / sizeof(T);
  using Values = Pack<T, kWidth>;

  static bool has(Function function) {
#define X(name, arity) +1
    // The enumeration lists them in this order.
    constexpr int kAlgebraic = SAMEBITS_ALGEBRAIC_FUNCTIONS(X);
    constexpr int kTranscendental = SAMEBITS_FLOAT32_FUNCTIONS(X);
#undef X
    return static_cast<int>(function) < kAlgebraic + (kWithTranscendentals ? kTranscendental : 0);
  }

  static SAMEBITS_DEVICE void apply(Function function, const Values* inputs, Values& results) {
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

MapArgs with_tensors(MapArgs args, const TensorEntry& entry) {
  for (int k = 0; k <= arity(args.function); ++k) {
    Operand& operand = k == 0 ? args.out : args.in[k - 1];
    operand.data = entry.data[k];
    if (operand.data != nullptr) operand.layout[0].size = entry.count;
  }
  return args;
}

}  // namespace

MapFormula formula_of(const MapArgs& args) {
  MapFormula formula{args.function, arity(args.function)};
  for (int k = 0; k <= formula.arity; ++k) {
    formula.types[k] = operand_of(args, k).type;
    formula.constants[k] = operand_of(args, k).constant;
  }
  return formula;
}

// Follows the output's memory, and merges the dimensions that every tensor allows.
MapRows plan_rows(const MapArgs& args, MapFormula& formula) {
  MapRows rows{{{}, 1}, 1};
  TensorEntry& row = rows.first;
  for (int k = 0; k <= formula.arity; ++k) row.data[k] = operand_of(args, k).data;
  const MemoryOrder order(args.out.layout);
  for (const int d : std::span(order.dims, args.out.layout.rank)) {
    const int64_t size = args.out.layout[d].size;
    if (size == 1) continue;
    int64_t strides[kMapOperands] = {};
    bool continues = true;
    for (int k = 0; k <= formula.arity; ++k) {
      if (row.data[k] != nullptr) strides[k] = operand_of(args, k).layout[d].stride;
      continues = continues && formula.steps[k] == size * strides[k];
    }
    if (!continues && row.count != 1) {
      rows.sizes[rows.rank] = Divider(row.count);
      std::copy_n(formula.steps, kMapOperands, rows.strides[rows.rank++]);
      rows.count *= std::exchange(row.count, 1);
    }
    row.count *= size;
    std::copy_n(strides, kMapOperands, formula.steps);
  }
  return rows;
}

void run(const Queue& queue, const MapArgs& args) {
  if (args.compute == Type::float32 && Everyday<float, true>::has(args.function)) {
    return launch_map<Everyday<float, true>>(queue, args);
  }
  run_rare_map(queue, args);
}

void run_for_all(const Queue& queue, const MapArgs& model, std::span<const TensorEntry> entries) {
  if (!Everyday<float, false>::has(model.function)) {
    for (const TensorEntry& entry : entries) run(queue, with_tensors(model, entry));
    return;
  }
  MapFormula formula = formula_of(model);
  unsigned tensors = 0;
  for (int k = 0; k <= formula.arity; ++k) {
    const Operand& operand = operand_of(model, k);
    if (operand.data == nullptr) continue;
    formula.steps[k] = operand.layout[0].stride;
    tensors |= 1U << k;
  }
  if (model.compute == Type::float64) {
    return launch_list_map<Everyday<double, false>>(queue, formula, tensors, entries);
  }
  launch_list_map<Everyday<float, false>>(queue, formula, tensors, entries);
}

}  // namespace samebits::cuda
