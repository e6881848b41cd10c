// Double-double arithmetic on scalars.
#pragma once

#include "spec/scalar.h"

namespace samebits::spec {

#include "spec/pair.inc"

SAMEBITS_INLINE Pair root_of(Pair x) { return x.high == 0 ? Pair{0} : positive_root_of(x); }

}  // namespace samebits::spec
