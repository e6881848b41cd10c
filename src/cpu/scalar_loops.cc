#include "cpu/scalar_loops.h"

namespace samebits::cpu {

#define SAMEBITS_ELEMENT(k) in[k][i & masks[k]]
#define SAMEBITS_LOOP(space, name, arity)                                        \
  case Function::name:                                                           \
    return [](T* out, const T* const* in, const int64_t* masks, int64_t count) { \
      for (int64_t i = 0; i < count; ++i) {                                      \
        out[i] = space::name(SAMEBITS_ARGUMENTS_##arity(SAMEBITS_ELEMENT));      \
      }                                                                          \
    };
#define SAMEBITS_SPEC_LOOP(name, arity) SAMEBITS_LOOP(spec, name, arity)
#define SAMEBITS_WIDE_LOOP(name, arity) SAMEBITS_LOOP(spec::wide, name, arity)

template <class T>
MapLoop<T> scalar_loop(Function function) {
  switch (function) {
    SAMEBITS_ALGEBRAIC_FUNCTIONS(SAMEBITS_SPEC_LOOP)
    SAMEBITS_FLOAT32_FUNCTIONS(SAMEBITS_SPEC_LOOP)
    SAMEBITS_DIVISION_FUNCTIONS(SAMEBITS_WIDE_LOOP)
    SAMEBITS_WIDE_FUNCTIONS(SAMEBITS_WIDE_LOOP)
    default: return nullptr;
  }
}

template MapLoop<float> scalar_loop(Function function);
template MapLoop<double> scalar_loop(Function function);

}  // namespace samebits::cpu
