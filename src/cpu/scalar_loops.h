// The pointwise functions one element at a time: the spec's path, and that of a function without a
// vector form.
#pragma once

#include "cpu/simd.h"

namespace samebits::cpu {

// T is float or double. Null where the function is not defined in T.
template <class T>
MapLoop<T> scalar_loop(Function function);

}  // namespace samebits::cpu
