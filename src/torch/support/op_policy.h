// What the table says about one overload of one op.
#pragma once

#include "torch/support/op_registry.h"

namespace c10 {
class OperatorHandle;
}

namespace samebits::bridge {

struct Treatment {
  explicit Treatment(const c10::OperatorHandle& op);

  bool rewrites() const { return definition != nullptr && definition->rewrites; }

  Form form = Form::functional;
  int arguments = 0;
  int outs = 0;
  std::uint64_t dtype_arguments = 0;  // one bit for each, since a stack holds them as integers
  int generator_argument = -1;
  const Definition* definition = nullptr;
  Exact exact = Exact::never;
  bool takes_tensors = false;
  bool is_aten = false;
  bool is_override = false;  // a kernel that PyTorch puts in place of an ATen op's, on some devices
  bool is_collective = false;
  bool leaves_memory_unwritten = false;
};

}  // namespace samebits::bridge
