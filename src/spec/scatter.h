// Adding terms into destinations that an index chooses.
#pragma once

#include "spec/reduce.h"

namespace samebits {

// In each line, term i goes to destination index[i]; a negative index drops the term. Terms and
// destinations are runs of `width` adjacent elements. Each `along` has one dimension, and indices
// lie below out's size in it.
struct ScatterArgs {
  Lines<float> out;
  Lines<const float> source;
  Lines<const int64_t> index;
  int64_t width = 1;
  float scale = 1;
};

namespace spec {

// A destination's new value. `terms` are the positions that chose it, ascending; without any, the
// destination is left alone.
SAMEBITS_INLINE float scattered_element(const float* source, int64_t stride, const int64_t* terms,
                                        int64_t count, float scale, float old) {
  ChainSum sum;
  for (int64_t i = 0; i < count; ++i) sum.add(source[terms[i] * stride]);
  return sum.total() * scale + old;
}

}  // namespace spec
}  // namespace samebits
