// Draws that need more than one random word: float64 values, and the rejection samplers.
#pragma once

#include "spec/random.h"
#include "spec/special_functions.h"

namespace samebits {
namespace spec {

// Two odd multiples of 2^-53, in (0, 1).
struct Uniforms {
  double u;
  double v;
};

// The draws of one element, from the counters (element, 0), (element, 1), ...
class Attempts {
 public:
  SAMEBITS_INLINE Attempts(uint64_t key, int64_t element) : key_(key), element_(element) {}

  SAMEBITS_OUTLINED Uniforms next() {
    const PhiloxBlock block = philox(
        key_, {{static_cast<uint32_t>(element_), static_cast<uint32_t>(element_ >> 32), made_++}});
    return {open_uniform(block.words), open_uniform(block.words + 2)};
  }

 private:
  static SAMEBITS_INLINE double open_uniform(const uint32_t* words) {
    return static_cast<double>((uint64_t{words[1]} << 32 | words[0]) >> 11 | 1) * 0x1p-53;
  }

  uint64_t key_;
  uint64_t element_;
  uint32_t made_ = 0;
};

// Marsaglia and Tsang (2000): a normal z proposes a cube, and a uniform v accepts or rejects it.
class GammaProposal {
 public:
  SAMEBITS_INLINE GammaProposal(double shape, double z)
      : z_(z), d_((shape < 1 ? shape + 1 : shape) - 1.0 / 3), root_(1 + z / (3 * sqrt(d_))) {}

  SAMEBITS_INLINE double cube() const { return root_ * root_ * root_; }
  SAMEBITS_INLINE bool is_accepted(double log_v, double log_cube) const {
    return root_ > 0 && log_v < 0.5 * z_ * z_ + d_ * (1 - cube() + log_cube);
  }
  SAMEBITS_INLINE double sample(double boost) const { return boost * d_ * cube(); }

 private:
  double z_, d_, root_;
};

SAMEBITS_OUTLINED double sample_gamma(Attempts& attempts, double shape) {
  if (!has_finite_log(shape)) return shape < 0 ? kNan : shape;
  const double boost = shape < 1 ? wide::pow(attempts.next().u, 1 / shape) : 1;
  for (;;) {
    const auto [u, v] = attempts.next();
    const GammaProposal proposal(shape, wide::ndtri(u));
    if (proposal.is_accepted(log(v), log(proposal.cube()))) return proposal.sample(boost);
  }
}

// Inversion for small rates, and otherwise Hörmann's transformed rejection (1993).
SAMEBITS_OUTLINED double sample_poisson(Attempts& attempts, double rate) {
  if (!has_finite_log(rate)) return rate;
  if (rate < 10) {
    double rest = attempts.next().u;
    double mass = exp(-rate);
    int count = 0;
    for (; rest > mass && mass > 0x1p-60; mass *= rate / ++count) rest -= mass;
    return count;
  }
  const double b = 0.931 + 2.53 * sqrt(rate);
  const double a = -0.059 + 0.02483 * b;
  for (;;) {
    const auto [u, v] = attempts.next();
    const double edge = 0.5 - abs(u - 0.5);
    const double count = floor((2 * a / edge + b) * (u - 0.5) + rate + 0.43);
    if (edge >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return count;
    const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b);
    if (count >= 0 && log(height) <= count * log(rate) - rate - wide::lgamma(count + 1)) {
      return count;
    }
  }
}

// The same two methods, for p up to one half.
SAMEBITS_OUTLINED double sample_rare_successes(Attempts& attempts, double trials, double p) {
  const double odds = p / (1 - p);
  if (trials * p < 10) {
    double rest = attempts.next().u;
    double mass = exp(trials * log1p(-p));
    double count = 0;
    while (rest > mass && mass > 0x1p-60 && count + 1 <= trials) {
      rest -= mass;
      mass *= odds * (trials - count) / (count + 1);
      count += 1;
    }
    return count;
  }
  const double deviation = sqrt(trials * p * (1 - p));
  const double b = 1.15 + 2.53 * deviation;
  const double a = -0.0873 + 0.0248 * b + 0.01 * p;
  const double mode = floor((trials + 1) * p);
  for (;;) {
    const auto [u, v] = attempts.next();
    const double edge = 0.5 - abs(u - 0.5);
    const double count = floor((2 * a / edge + b) * (u - 0.5) + trials * p + 0.5);
    if (count < 0 || count > trials) continue;
    if (edge >= 0.07 && v <= 0.92 - 4.2 / b) return count;
    const double height = v * (2.83 + 5.1 / b) * deviation / (a / (edge * edge) + b);
    const double log_ratio = (wide::lgamma(mode + 1) - wide::lgamma(count + 1)) +
                             (wide::lgamma(trials - mode + 1) - wide::lgamma(trials - count + 1));
    if (log(height) <= log_ratio + (count - mode) * log(odds)) return count;
  }
}

SAMEBITS_INLINE double sample_binomial(Attempts& attempts, double trials, double p) {
  if (trials <= 0 || p <= 0) return 0;
  if (is_nan(p) || p >= 1 || !is_finite(trials)) return is_nan(p) ? p : trials;
  return p <= 0.5 ? sample_rare_successes(attempts, trials, p)
                  : trials - sample_rare_successes(attempts, trials, 1 - p);
}

}  // namespace spec

enum class Sampler : std::uint8_t { uniform, gamma, poisson, binomial };

// A fused kernel, and a body for `for_each`, over contiguous elements. The last three samplers have
// parameters.
struct Samples {
  Sampler sampler;
  RandomKey key;
  int64_t count;
  double* out;
  const double* first = nullptr;
  const double* second = nullptr;

  SAMEBITS_INLINE void operator()(int64_t i) const {
    spec::Attempts attempts(key.get(), i);
    switch (sampler) {
      case Sampler::uniform: out[i] = attempts.next().u; break;
      case Sampler::gamma: out[i] = spec::sample_gamma(attempts, first[i]); break;
      case Sampler::poisson: out[i] = spec::sample_poisson(attempts, first[i]); break;
      case Sampler::binomial: out[i] = spec::sample_binomial(attempts, first[i], second[i]); break;
    }
  }
};

}  // namespace samebits
