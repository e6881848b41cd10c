// The line at exit.
#pragma once

#include "samebits/samebits.h"

namespace samebits::bridge {

// `weights` is empty if no optimizer took a step.
SAMEBITS_API std::string summary(const Status& status, const std::string& seed_origin,
                                 const std::string& weights);

}  // namespace samebits::bridge
