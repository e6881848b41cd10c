// A training step frees what the next will ask for again. Left to itself, glibc hands that memory
// back to the system, and every step then faults it in anew.
#pragma once

namespace samebits::bridge {

// Does nothing where the user has tuned malloc.
void keep_freed_memory();
void release_freed_memory();

}  // namespace samebits::bridge
