// The elementary functions on scalars.
#pragma once

#include "spec/scalar.h"

namespace samebits::spec {
#include "spec/functions.inc"
}  // namespace samebits::spec
