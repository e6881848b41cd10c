#include "trace/recording.h"

namespace samebits::trace {

const Name kNoName;

}  // namespace samebits::trace
