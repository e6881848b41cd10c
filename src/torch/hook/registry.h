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

// The dispatcher announces a new op while it is locked, so the guard has to come afterwards. Every
// guarded op calls this, and it costs one atomic load when there is nothing to do.
void guard_new_ops();

// The same, and looks again at the ops of the given name, which may have gained a kernel.
SAMEBITS_API void review_op(const std::string& name);

}  // namespace samebits::bridge
