// The map kernel. One kernel serves a whole list of functions: a switch that every thread takes the
// same way costs nothing beside the memory traffic, and saves compiling a hundred kernels.
#pragma once

#include "cuda/indexing.h"
#include "cuda/tensor_table.h"
#include "spec/map.h"

namespace samebits::cuda {

inline constexpr int kMapOperands = 1 + kMaxArity;  // the output, then the inputs
static_assert(sizeof(TensorEntry::data) == kMapOperands * sizeof(void*));

// What all the tensors of one launch have in common. They are rows of adjacent positions.
struct MapFormula {
  Function function;
  int arity;
  Type types[kMapOperands];
  double constants[kMapOperands];
  int64_t steps[kMapOperands];  // along a row
};

// Where the rows of one map start.
struct MapRows {
  TensorEntry first;  // with the length of a row
  int64_t count;
  int rank;
  Divider sizes[kMaxRank - 1];
  int64_t strides[kMaxRank - 1][kMapOperands];
};

MapFormula formula_of(const MapArgs& args);
// Sets the formula's steps.
MapRows plan_rows(const MapArgs& args, MapFormula& formula);

// One thread's work. Functions::Value is the type to compute in, and a group is Functions::kWidth
// elements. Functions::apply(function, inputs, results) computes them.
template <class Functions>
struct MapGroups {
  using T = typename Functions::Value;
  static constexpr int kThreads = 256;
  static constexpr int kWidth = Functions::kWidth;
  static constexpr Type kNative = std::is_same_v<T, float> ? Type::float32 : Type::float64;
  using Values = Pack<T, kWidth>;

  MapFormula plan;

  // data(k) is operand k's address, and `offsets` lead from there to a row of that length.
  template <class Data>
  SAMEBITS_DEVICE void compute(const Data& data, const int64_t (&offsets)[kMapOperands],
                               int64_t column, int64_t length) const {
    if (column >= length) return;
    const auto count = static_cast<int>(lesser(kWidth, length - column));
    Values inputs[kMaxArity] = {};
#pragma unroll
    for (int k = 1; k < kMapOperands; ++k) {
      if (k <= plan.arity) {
        inputs[k - 1] = load(k, data(k), offsets[k] + column * plan.steps[k], count);
      }
    }
    Values results{};
    Functions::apply(plan.function, inputs, results);
    store(data(0), offsets[0] + column * plan.steps[0], count, results);
  }

 private:
  SAMEBITS_DEVICE bool is_one_access(int k, const void* data, int64_t offset, int count) const {
    return plan.types[k] == kNative && plan.steps[k] == 1 && count == kWidth &&
           Values::aligns(static_cast<const T*>(data) + offset);
  }

  template <class Stored>
  SAMEBITS_DEVICE Values load_each(const Stored* from, int64_t step, int count) const {
    Values values{};
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (i < count) values.at[i] = spec::widen<T>(from[i * step]);
    }
    return values;
  }

  SAMEBITS_DEVICE Values load(int k, const void* data, int64_t offset, int count) const {
    Values values{};
    if (data == nullptr) {
#pragma unroll
      for (T& value : values.at) value = static_cast<T>(plan.constants[k]);
      return values;
    }
    if (is_one_access(k, data, offset, count)) {
      return Values::load(static_cast<const T*>(data) + offset);
    }
    switch (plan.types[k]) {
#define X(name, Stored) \
  case Type::name:      \
    return load_each(static_cast<const Stored*>(data) + offset, plan.steps[k], count);
      SAMEBITS_ELEMENT_TYPES(X)
#undef X
    }
    return values;
  }

  template <class Stored>
  SAMEBITS_DEVICE void store_each(Stored* to, int count, const Values& values) const {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (i < count) to[i * plan.steps[0]] = spec::narrow<Stored>(values.at[i]);
    }
  }

  SAMEBITS_DEVICE void store(void* data, int64_t offset, int count, const Values& values) const {
    if (is_one_access(0, data, offset, count)) return values.store(static_cast<T*>(data) + offset);
    switch (plan.types[0]) {
#define X(name, Stored) \
  case Type::name: return store_each(static_cast<Stored*>(data) + offset, count, values);
      SAMEBITS_ELEMENT_TYPES(X)
#undef X
    }
  }
};

template <class Functions>
struct MapKernel : MapGroups<Functions> {
  MapRows rows;
  Divider groups_in_row;

  SAMEBITS_DEVICE void operator()() const {
    int64_t row = block_in_grid() * this->kThreads + thread_in_block();
    int64_t group = row;
    int64_t offsets[kMapOperands] = {};
    if (rows.rank > 0) {
      group = groups_in_row.take(row);
      if (row >= rows.count) return;
#pragma unroll 1
      for (int d = rows.rank - 1; d >= 0; --d) {
        const int64_t digit = rows.sizes[d].take(row);
#pragma unroll
        for (int k = 0; k < kMapOperands; ++k) offsets[k] += digit * rows.strides[d][k];
      }
    }
    this->compute([&](int k) { return rows.first.data[k]; }, offsets, group * this->kWidth,
                  rows.first.count);
  }
};

// Each entry is one row.
template <class Functions>
struct ListMapKernel : MapGroups<Functions> {
  TensorTable table;

  SAMEBITS_DEVICE void operator()() const {
    const TensorTable::Chunk chunk = table.own_chunk();
    this->compute([&](int k) { return table.data(chunk.entry, k); }, {},
                  chunk.first + thread_in_block() * this->kWidth, chunk.count);
  }
};

template <class Functions>
void launch_map(const Queue& queue, const MapArgs& args) {
  MapFormula formula = formula_of(args);
  const MapRows rows = plan_rows(args, formula);
  const int64_t groups = ceil_div(rows.first.count, Functions::kWidth);
  launch(queue, "a pointwise op", ceil_div(groups * rows.count, MapGroups<Functions>::kThreads),
         MapKernel<Functions>{{formula}, rows, Divider(groups)});
}

// Bit k of `tensors` is clear where operand k is a constant.
template <class Functions>
void launch_list_map(const Queue& queue, const MapFormula& formula, unsigned tensors,
                     std::span<const TensorEntry> entries) {
  using Kernel = ListMapKernel<Functions>;
  Kernel kernel{{formula}, {tensors, Kernel::kThreads * Kernel::kWidth}};
  kernel.table.fill(entries,
                    [&] { launch(queue, "a pointwise op", kernel.table.blocks(), kernel); });
}

// In float64, and the functions of the namespace `wide`.
void run_rare_map(const Queue& queue, const MapArgs& args);

}  // namespace samebits::cuda

// For the tables of spec/map.h, inside `apply`.
#define SAMEBITS_MAP_INPUT(k) inputs[k].at[i]
#define SAMEBITS_MAP_CASE(space, name, arity)                                      \
  case Function::name:                                                             \
    _Pragma("unroll") for (int i = 0; i < kWidth; ++i) {                           \
      results.at[i] = space::name(SAMEBITS_ARGUMENTS_##arity(SAMEBITS_MAP_INPUT)); \
    }                                                                              \
    break;
#define SAMEBITS_PLAIN_CASE(name, arity) SAMEBITS_MAP_CASE(spec, name, arity)
#define SAMEBITS_WIDE_CASE(name, arity) SAMEBITS_MAP_CASE(spec::wide, name, arity)
#define SAMEBITS_CASE_LABEL(name, arity) case Function::name:
