// Causes that the ops cannot show, and that a run noted as it went.
#pragma once

#include "trace/cause.h"
#include "trace/survey.h"

namespace samebits::trace {

// Replaces a symptom, such as "data differs", by its reason if a note gives one. `op_index` is the
// symptom's, in the first run.
void consult_notes(Cause& cause, uint64_t op_index, const Survey& first, const Survey& second);

}  // namespace samebits::trace
