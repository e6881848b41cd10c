// A training step frees what the next will ask for again. Left to itself, glibc hands that memory
// back to the system, and every step then faults it in anew.
#pragma once

namespace samebits::bridge {

// Does nothing where the user has tuned malloc.
void tune_malloc();
void restore_malloc();

}  // namespace samebits::bridge
