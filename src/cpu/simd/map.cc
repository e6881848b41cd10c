// One vector loop for each pointwise function.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

#define SAMEBITS_LOAD(k) load(inputs[k] + (i & steps[k]))
#define X(name, arity)                                                                        \
  void name##_loop(float* out, const float* const* in, const int64_t* masks, int64_t count) { \
    const float* inputs[arity];                                                               \
    int64_t steps[arity];                                                                     \
    for (int k = 0; k < (arity); ++k) inputs[k] = in[k], steps[k] = masks[k];                 \
    for (int64_t i = 0; i < count; i += kLanes) {                                             \
      store(out + i, name(SAMEBITS_ARGUMENTS_##arity(SAMEBITS_LOAD)));                        \
    }                                                                                         \
  }
SAMEBITS_ALGEBRAIC_FUNCTIONS(X)
SAMEBITS_FLOAT32_FUNCTIONS(X)
#undef X

}  // namespace

MapLoop<float> map_loop(Function function) {
  switch (function) {
#define X(name, arity) \
  case Function::name: return name##_loop;
    SAMEBITS_ALGEBRAIC_FUNCTIONS(X)
    SAMEBITS_FLOAT32_FUNCTIONS(X)
#undef X
    default: return nullptr;
  }
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
