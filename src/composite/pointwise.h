// Pointwise steps of composed ops.
#pragma once

#include <cassert>
#include <initializer_list>

#include "spec/device.h"
#include "spec/map.h"

namespace samebits::composite {

// out = function(inputs...), with broadcasting. A float64 output is always computed in float64.
inline void map(const Device& device, Function function, const Operand& out,
                std::initializer_list<Operand> inputs, Type compute = Type::float32) {
  assert(static_cast<int>(inputs.size()) == arity(function));
  MapArgs args{function, out.type == Type::float64 ? Type::float64 : compute, out, {}};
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

}  // namespace samebits::composite
