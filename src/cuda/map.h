// The map kernel. One kernel serves a whole list of functions: a switch that every thread takes the
// same way costs nothing beside the memory traffic, and saves compiling a hundred kernels.
#pragma once

#include "cuda/indexing.h"
#include "spec/map.h"

namespace samebits::cuda {

inline constexpr int kMapOperands = 1 + kMaxArity;  // the output, then the inputs
static_assert(sizeof(MapTensors::data) == kMapOperands * sizeof(void*));

// What all the tensors of one launch have in common. They are rows of adjacent positions.
struct MapPlan {
  Function function;
  int arity;
  Type types[kMapOperands];
  double constants[kMapOperands];
  int64_t steps[kMapOperands];  // along a row
  int outer_rank;
  Divider outer_sizes[kMaxRank - 1];
  int64_t outer_strides[kMaxRank - 1][kMapOperands];
  int64_t rows;
};

// `row` gets the map's own tensors, with the length of a row.
MapPlan plan_map(const MapArgs& args, MapTensors& row);

// Functions::Value is the type to compute in, and each thread takes Functions::kWidth elements.
// Functions::apply(function, inputs, results) computes them.
template <class Functions, int kEntries>
struct MapKernel {
  using T = typename Functions::Value;
  static constexpr int kThreads = 256;
  static constexpr int kWidth = Functions::kWidth;
  static constexpr Type kNative = std::is_same_v<T, float> ? Type::float32 : Type::float64;
  using Values = Pack<T, kWidth>;

  MapPlan plan;
  Divider groups_in_row;  // with several rows, which only a single entry has
  int entry_count = 0;
  MapTensors entries[kEntries];
  int64_t first_blocks[kEntries + 1] = {};

  void add(const MapTensors& entry) {
    const int64_t groups = ceil_div(entry.count, kWidth);
    groups_in_row = Divider(groups);
    entries[entry_count] = entry;
    first_blocks[entry_count + 1] =
        first_blocks[entry_count] + ceil_div(groups * plan.rows, kThreads);
    ++entry_count;
  }

  void start(const Queue& queue) const {
    launch(queue, "a pointwise op", first_blocks[entry_count], *this);
  }

  SAMEBITS_DEVICE void operator()() const {
    int index = 0;
    if constexpr (kEntries > 1) {
      while (first_blocks[index + 1] <= block_in_grid()) ++index;
    }
    const MapTensors& entry = entries[index];
    int64_t row = (block_in_grid() - first_blocks[index]) * kThreads + thread_in_block();
    int64_t column = row * kWidth;
    int64_t offsets[kMapOperands] = {};
    if (kEntries == 1 && plan.outer_rank > 0) {
      column = groups_in_row.take(row) * kWidth;
      if (row >= plan.rows) return;
#pragma unroll 1
      for (int d = plan.outer_rank - 1; d >= 0; --d) {
        const int64_t digit = plan.outer_sizes[d].take(row);
#pragma unroll
        for (int k = 0; k < kMapOperands; ++k) offsets[k] += digit * plan.outer_strides[d][k];
      }
    }
    if (column >= entry.count) return;
    const auto count = static_cast<int>(lesser(kWidth, entry.count - column));
    Values inputs[kMaxArity] = {};
#pragma unroll
    for (int k = 1; k < kMapOperands; ++k) {
      if (k <= plan.arity) {
        inputs[k - 1] = load(k, entry.data[k], offsets[k] + column * plan.steps[k], count);
      }
    }
    Values results{};
    Functions::apply(plan.function, inputs, results);
    store(entry.data[0], offsets[0] + column * plan.steps[0], count, results);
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
void launch_map(const Queue& queue, const MapArgs& args) {
  MapTensors row{};
  MapKernel<Functions, 1> kernel{plan_map(args, row)};
  kernel.add(row);
  kernel.start(queue);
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
