// Points one loaded object's calls of the C library's inexact functions at correctly rounded ones.
// Every other library keeps the platform's. Calls of these two must not overlap.
#pragma once

namespace samebits::libm {

// For the executable or library that holds `address`. Returns false if it has no such calls to
// redirect, or if the system refuses.
bool redirect_calls(const void* address);

// Undoes every redirection.
void restore_calls();

}  // namespace samebits::libm
