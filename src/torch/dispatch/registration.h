// Puts a guard before every op that could compute, including ops that are defined later.
#pragma once

#include "samebits/samebits.h"

namespace samebits::bridge {

// Both are idempotent.
void install_guards();
void remove_guards();

// Guards that change nothing, so that stock PyTorch can be watched. `install_guards` ends that.
SAMEBITS_API void install_passive_guards();
bool guards_are_passive();

// An op is guarded as it is defined, but a BackendSelect kernel of its own then hides the guard.
// This puts the guard in front again. It costs one atomic load when no op is new.
void review_new_ops();

// Fits the guards of the ops of this name to the kernels that they have now.
SAMEBITS_API void review_op(const std::string& name);

}  // namespace samebits::bridge
