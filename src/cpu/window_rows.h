// Window sums over too few planes to fill a vector, or over very large ones, as for one image.
#pragma once

#include "cpu/kernels.h"

namespace samebits::cpu {

// Windows must have at most one chain of taps. False means that nothing was done.
template <class T>
bool try_window_rows(const Machine& machine, const WindowArgs<T>& args, int64_t most_row_taps);

}  // namespace samebits::cpu
