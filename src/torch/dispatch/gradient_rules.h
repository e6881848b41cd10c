// PyTorch's gradients that depend on the machine. A GPU gets the CPU's formula, and a sum whose
// order follows the processor is reported.
#pragma once

namespace samebits::bridge {

void install_gradient_rules();
void remove_gradient_rules();

}  // namespace samebits::bridge
