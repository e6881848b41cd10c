// What the registry says about all of PyTorch's ops, for the manual's list.
#pragma once

#include <string>
#include <vector>

#include "samebits/samebits.h"

namespace samebits::bridge {

// Each ATen overload that is neither a view nor an implicit composite of others, with one of
// "kernel", "sparse", "composed", "exact", "integers" and "reported".
SAMEBITS_API std::vector<std::pair<std::string, std::string>> coverage();

}  // namespace samebits::bridge
