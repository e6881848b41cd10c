// PyTorch's gradient formulas that ask which device they are on. Here a GPU gets the CPU's.
#pragma once

namespace samebits::bridge {

void install_gradient_rules();
void remove_gradient_rules();

}  // namespace samebits::bridge
