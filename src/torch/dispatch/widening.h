// Runs a float32 kernel for a call in float16 or bfloat16.
#pragma once

#include "torch/support/binding.h"

namespace samebits::bridge {

// `arguments` are those of the op's functional form. The results are new tensors, rounded once.
Results run_widened(const Binding& binding, c10::ArrayRef<c10::IValue> arguments);

}  // namespace samebits::bridge
