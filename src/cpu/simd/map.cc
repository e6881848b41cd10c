// The inner loops of cpu/map.cc: one for each pointwise function, made from the spec's own formula.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

#define SAMEBITS_LOAD(k) load(inputs[k] + (i & steps[k]))
#define X(name, arity)                                                                \
  template <class T>                                                                  \
  void name##_loop(T* out, const T* const* in, const int64_t* masks, int64_t count) { \
    const T* inputs[arity];                                                           \
    int64_t steps[arity];                                                             \
    for (int k = 0; k < (arity); ++k) inputs[k] = in[k], steps[k] = masks[k];         \
    for (int64_t i = 0; i < count; i += kLanes<T>) {                                  \
      store(out + i, name(SAMEBITS_ARGUMENTS_##arity(SAMEBITS_LOAD)));                \
    }                                                                                 \
  }
SAMEBITS_ALGEBRAIC_FUNCTIONS(X)
SAMEBITS_FLOAT32_FUNCTIONS(X)
#undef X

}  // namespace

template <class T>
MapLoop<T> map_loop(Function function) {
#define X(name, arity) \
  case Function::name: return name##_loop<T>;
  switch (function) {
    SAMEBITS_ALGEBRAIC_FUNCTIONS(X)
    SAMEBITS_FLOAT32_FUNCTIONS(X)
    default: return wide_map_loop<T>(function);
  }
#undef X
}

SAMEBITS_INSTANTIATE(map_loop)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
