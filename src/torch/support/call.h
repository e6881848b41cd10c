// What a kernel knows of its call besides the arguments: whether it is the functional, in-place or
// out= form of the op, and where its results must go.
#pragma once

#include <ATen/core/Tensor.h>

#include "torch/support/declined.h"

namespace c10 {
struct IValue;
}

namespace samebits::bridge {

using at::Tensor;
using Sizes = at::DimVector;
using Results = c10::SmallVector<Tensor, 4>;

enum class Form : std::uint8_t { functional, in_place, out };

class Call {
 public:
  // `arguments` ends with the `outs` destinations of an out= form.
  Call(const c10::IValue* arguments, int count, Form form, int outs)
      : arguments_(arguments), count_(count), form_(form), outs_(outs) {}

  Form form() const { return form_; }

  // Where result `k` must end up; undefined in the functional form. A kernel may write there and
  // return it, or return a new tensor of the same type, which is then copied.
  Tensor destination(int k = 0) const;

  // The first argument to update: itself in the in-place form, and otherwise a copy.
  Tensor updatable_self() const;

  // Of the first floating-point tensor, or float32 without one.
  at::ScalarType floating_type() const;

 private:
  friend class ArgumentReader;

  const c10::IValue* arguments_;
  int count_;
  Form form_;
  int outs_;
};

}  // namespace samebits::bridge
