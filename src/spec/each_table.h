// Every body that `for_each` can run. Only the backends include this.
#pragma once

#include "spec/each.h"

// Rows are X(type).
#define SAMEBITS_EACH_BODIES(X)
