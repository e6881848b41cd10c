// QR, LU and Jacobi's rounds: one kernel where the backend has it, and otherwise step by step.
#pragma once

#include "spec/device.h"
#include "spec/jacobi.h"

namespace samebits::composite {

void reflect(const Device& device, const ReflectArgs& args);
void factor_lu(const Device& device, const LuArgs& args);
void play(const Device& device, const JacobiRound& round);

}  // namespace samebits::composite
