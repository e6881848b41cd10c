// Each one-argument function's error. The C library's double functions find the worst input, and
// MPFR measures it. SAMEBITS_TEST_ALL_INPUTS=1 tries all 2^32 inputs in place of a sample.
#include <gtest/gtest.h>
#include <mpfr.h>

#include <cfloat>
#include <mutex>
#include <numbers>

#include "composite/pointwise.h"
#include "test_device.h"

namespace samebits::test {
namespace {

struct Oracle {
  const char* name;
  Function function;
  double (*quick)(double);
  int (*exact)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
  // A float64 function rounded once is always sampled, and more thinly.
  bool is_rounded = false;

  friend std::ostream& operator<<(std::ostream& out, const Oracle& self) {
    return out << self.name;
  }
};

double quick_erfinv(double x) {
  if (!(std::abs(x) < 1)) return std::abs(x) == 1 ? x * HUGE_VAL : NAN;
  // One Newton step from a float32 guess. Should the guess be bad, the error shows all the same.
  const double a = std::abs(x);
  const double y = spec::wide::erfinv(static_cast<float>(a));
  const double miss = a < 0.5 ? std::erf(y) - a : (1 - a) - std::erfc(y);
  return std::copysign(y - miss * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi), x);
}

int exact_erfinv(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t rounding) {
  const double guess = quick_erfinv(mpfr_get_d(x, rounding));
  mpfr_set_d(y, guess, rounding);
  mpfr_erf(y, y, rounding);
  mpfr_sub(y, x, y, rounding);
  mpfr_mul_d(y, y, std::exp(guess * guess) / (2 * std::numbers::inv_sqrtpi), rounding);
  return mpfr_add_d(y, y, guess, rounding);
}

int exact_sigmoid(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t rounding) {
  mpfr_neg(y, x, rounding);
  mpfr_exp(y, y, rounding);
  mpfr_add_ui(y, y, 1, rounding);
  return mpfr_ui_div(y, 1, y, rounding);
}

#define SAMEBITS_ORACLE(name)                                                 \
  Oracle {                                                                    \
#name, Function::name, [](double x) { return std::name(x); }, mpfr_##name \
  }

Oracle rounded(Oracle oracle) {
  oracle.is_rounded = true;
  return oracle;
}

const Oracle kOracles[] = {
    SAMEBITS_ORACLE(exp),
    SAMEBITS_ORACLE(exp2),
    SAMEBITS_ORACLE(expm1),
    SAMEBITS_ORACLE(log),
    SAMEBITS_ORACLE(log2),
    SAMEBITS_ORACLE(log10),
    SAMEBITS_ORACLE(log1p),
    SAMEBITS_ORACLE(sin),
    SAMEBITS_ORACLE(cos),
    SAMEBITS_ORACLE(tan),
    SAMEBITS_ORACLE(tanh),
    SAMEBITS_ORACLE(erf),
    {"erfinv", Function::erfinv, quick_erfinv, exact_erfinv},
    {"sigmoid", Function::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, exact_sigmoid},
    {"rsqrt", Function::rsqrt, [](double x) { return 1 / std::sqrt(x); }, mpfr_rec_sqrt},
    rounded(SAMEBITS_ORACLE(asin)),
    rounded(SAMEBITS_ORACLE(acos)),
    rounded(SAMEBITS_ORACLE(atan)),
    rounded(SAMEBITS_ORACLE(sinh)),
    rounded(SAMEBITS_ORACLE(cosh)),
    rounded(SAMEBITS_ORACLE(asinh)),
    rounded(SAMEBITS_ORACLE(acosh)),
    rounded(SAMEBITS_ORACLE(atanh)),
    rounded(SAMEBITS_ORACLE(erfc)),
};

// Special values and the sign of zero must be exact.
double ulps(float actual, double exact) {
  if (std::isnan(actual) || std::isnan(exact)) {
    return std::isnan(actual) && std::isnan(exact) ? 0 : HUGE_VAL;
  }
  if (std::isinf(actual) || std::isinf(exact)) {
    return actual == static_cast<float>(exact) ? 0 : HUGE_VAL;
  }
  if (std::signbit(actual) != std::signbit(exact)) return HUGE_VAL;
  const auto binade = bit_cast<double>(bit_cast<uint64_t>(exact) & 0x7ff0000000000000);
  return std::abs(actual - exact) / (std::max<double>(binade, FLT_MIN) * 0x1p-23);
}

struct Worst {
  double error = 0;
  float x = 1;
  float y = 0;
};

Worst worst_of(const Oracle& oracle, const std::vector<float>& x, const Device& device) {
  std::vector<float> y(x.size());
  composite::map(device, oracle.function, composite::flat(y.data(), std::ssize(y)),
                 {composite::flat(x.data(), std::ssize(x))});
  Worst worst;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double error = ulps(y[i], oracle.quick(x[i]));
    if (error > worst.error) worst = {error, x[i], y[i]};
  }
  return worst;
}

// From the bits of one input to the next. The sanitizers need every path, but not the worst error.
#ifdef __SANITIZE_ADDRESS__
constexpr uint64_t kStep = 16381;
#else
constexpr uint64_t kStep = 1021;
#endif

Worst search(const Oracle& oracle, uint64_t step) {
  constexpr uint64_t kBatch = 1 << 14;
  const TestDevice device("");
  Worst worst = worst_of(oracle, {0.0F, -0.0F, 1, -1, kInfinity, -kInfinity, kNan}, *device);
  std::mutex mutex;
  std::atomic<uint64_t> next = 0;
  std::vector<std::jthread> team(std::thread::hardware_concurrency());
  for (std::jthread& thread : team) {
    thread = std::jthread([&] {
      std::vector<float> x(kBatch);
      for (uint64_t bits = 0; (bits = next.fetch_add(kBatch * step)) >> 32 == 0;) {
        for (uint64_t i = 0; i < kBatch; ++i) {
          x[i] = bit_cast<float>(static_cast<uint32_t>(bits + i * step));
        }
        const Worst found = worst_of(oracle, x, *device);
        const std::lock_guard lock(mutex);
        if (found.error > worst.error) worst = found;
      }
    });
  }
  team.clear();
  return worst;
}

class Accuracy : public testing::TestWithParam<Oracle> {};

TEST_P(Accuracy, IsWithinTwoUlp) {
  const uint64_t step = std::getenv("SAMEBITS_TEST_ALL_INPUTS") == nullptr ? kStep : 1;
  const Worst worst = search(GetParam(), GetParam().is_rounded ? 16381 : step);
  MPFR_DECL_INIT(x, 200);
  MPFR_DECL_INIT(y, 200);
  mpfr_set_flt(x, worst.x, MPFR_RNDN);
  GetParam().exact(y, x, MPFR_RNDN);
  const double error = ulps(worst.y, mpfr_get_d(y, MPFR_RNDN));
  std::printf("%s: %.3f ULP at %a\n", GetParam().name, error, worst.x);
  EXPECT_NEAR(error, worst.error, 1e-3);
  EXPECT_LE(error, 2);
}

INSTANTIATE_TEST_SUITE_P(, Accuracy, testing::ValuesIn(kOracles),
                         testing::PrintToStringParamName());

TEST(Pow, IsWithinOneUlpAndHasTheSpecialCasesOfC) {
  const float values[] = {0,    1,     2,     3,    0.5F,      0.9F,    0.999F,    1.0000001F,
                          7.3F, 1e-3F, 10000, 1e9F, 0x1p-149F, FLT_MAX, kInfinity, kNan};
  for (const float base : values) {
    for (const float exponent : values) {
      for (const int signs : {0, 1, 2, 3}) {
        const float a = (signs & 1) != 0 ? -base : base;
        const float b = (signs & 2) != 0 ? -exponent : exponent;
        EXPECT_LE(ulps(spec::wide::pow(a, b), std::pow(double{a}, double{b})), 1) << a << ' ' << b;
      }
    }
  }
}

}  // namespace
}  // namespace samebits::test
