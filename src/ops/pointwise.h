// Pointwise steps of composed ops.
#pragma once

#include <cassert>
#include <initializer_list>

#include "spec/device.h"
#include "spec/map.h"

namespace samebits::ops {

// out = function(inputs...), with broadcasting. Computes in float64 only for a float64 output.
inline void map(const Device& device, Function function, const Operand& out,
                std::initializer_list<Operand> inputs) {
  assert(static_cast<int>(inputs.size()) == arity(function));
  MapArgs args{function, out.type == Type::float64 ? Type::float64 : Type::float32, out, {}};
  Operand* next = args.in;
  for (const Operand& input : inputs) {
    *next = input;
    next++->layout = input.layout.broadcast_to(out.layout);
  }
  device.run(args);
}

template <class T>
View<T> flat(T* data, int64_t count) {
  return {data, {{count, 1}}};
}

}  // namespace samebits::ops
