// The lines at exit.
#pragma once

#include "samebits/samebits.h"

namespace samebits::bridge {

// For what is only suspected. Its level is not used.
SAMEBITS_API std::string warning(const Finding& suspicion);

// `weights` is empty if no optimizer took a step.
SAMEBITS_API std::string summary(const Status& status, const std::string& seed_origin,
                                 const std::string& weights);

}  // namespace samebits::bridge
