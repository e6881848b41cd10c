// The float64 functions that activations, softmax and the recurrent cells are made of.
#include "cpu/simd/float64_functions.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

SAMEBITS_INLINE void finish(Doubles& x, Partial y, double (*scalar)(double)) {
  x = any(!y.is_done) ? select(y.is_done, y.value, each_lane(scalar, x)) : y.value;
}

}  // namespace

void apply_exp(Doubles& x) { x = exp_of({x}); }

void apply_expm1(Doubles& x) {
  const Doubles y = expm1_of(select(x >= -40.0, x, 0.0)).high;
  finish(x, {select(x == 0.0, x, select(x < -40.0, -1.0, y)), x < 700.0}, spec::expm1);
}

void apply_log(Doubles& x) {
  const Doubles y = select(x == 0.0, -kInfinity64, log_of(x).high);
  finish(x, {y, is_positive_normal(x) || x == 0.0}, spec::log);
}

void apply_log1p(Doubles& x) {
  const Mask<double> is_tiny = abs(x) < 0x1p-54;
  const Doubles y = log_of(exact_sum(1.0, select(is_tiny, 0.0, x))).high;
  finish(x, {select(is_tiny, x, y), is_positive_normal(1.0 + x)}, spec::log1p);
}

void apply_tanh(Doubles& x) {
  const Pair e = expm1_of(select(abs(x) < 20.0, 2.0 * abs(x), 40.0));
  x = select(abs(x) > 0x1p-28, copysign((e / (e + Pair{2.0})).high, x), x);
}

void apply_sigmoid(Doubles& x) {
  const Mask<double> is_moderate = abs(x) < 40.0;
  const Doubles y = (Pair{1.0} / (expm1_of(select(is_moderate, -x, 0.0)) + Pair{2.0})).high;
  x = any(!is_moderate) ? select(is_moderate, y, select(x > 0.0, 1.0, exp(x))) : y;
}

void apply_erf(Doubles& x) {
  const Mask<double> is_near = abs(x) < 1.0;
  const Doubles near = fma(x, erf_remainder64(x * x), x);
  x = any(!is_near) ? select(is_near, near, copysign(1.0 - erfc_tail(abs(x)), x)) : near;
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
