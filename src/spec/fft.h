// The fast Fourier transform of complex doubles, by Stockham's passes, and its roots of unity.
//
// Each step works on the same element of kWidth lines, so a line's bits depend on it alone.
#pragma once

#include "spec/float64_functions.h"

namespace samebits {

// A length with a larger prime factor is padded to one without (Bluestein, 1970).
inline constexpr int kLargestRadix = 31;

template <int kWidth>
struct Complexes {
  double real[kWidth];
  double imaginary[kWidth];
};

using Root = Complexes<1>;

// roots[i] = exp(-2 pi i n / period), where n is i, or i^2 for a chirp. A body for `for_each`.
struct RootsOfUnity {
  int64_t period;
  bool is_chirp;
  Root* roots;

  SAMEBITS_INLINE void operator()(int64_t i) const {
    // The whole quarter turns are taken off in integers, so that the axes are exact.
    const int64_t quarters = 4 * (is_chirp ? i * i % period : i);
    const int64_t quadrant = (quarters + period / 2) / period;
    const spec::Pair rest = spec::Pair{static_cast<double>(quarters - quadrant * period)} /
                            spec::Pair{static_cast<double>(period)};
    const spec::Pair angle = rest * spec::half_pi();
    roots[i] = {{spec::wide::sine_in_quadrant(quadrant + 1, angle).high + 0.0},
                {0.0 - spec::wide::sine_in_quadrant(quadrant, angle).high}};
  }
};

// The chirp's conjugate, running both ways from element 0 around a padded line. A body too.
struct WrappedChirp {
  const Root* chirp;
  int64_t points;
  int64_t padded;
  Root* out;

  SAMEBITS_INLINE void operator()(int64_t i) const {
    const int64_t k = lesser(i, padded - i);
    out[i] = k < points ? Root{{chirp[k].real[0]}, {-chirp[k].imaginary[0]}} : Root{};
  }
};

namespace spec {

#define SAMEBITS_FOR_LINES(real_part, imaginary_part) \
  Complexes<kWidth> result;                           \
  for (int i = 0; i < kWidth; ++i) {                  \
    result.real[i] = real_part;                       \
    result.imaginary[i] = imaginary_part;             \
  }                                                   \
  return result;

template <int kWidth>
SAMEBITS_INLINE Complexes<kWidth> plus(const Complexes<kWidth>& a, const Complexes<kWidth>& b) {
  SAMEBITS_FOR_LINES(a.real[i] + b.real[i], a.imaginary[i] + b.imaginary[i])
}

template <int kWidth>
SAMEBITS_INLINE Complexes<kWidth> minus(const Complexes<kWidth>& a, const Complexes<kWidth>& b) {
  SAMEBITS_FOR_LINES(a.real[i] - b.real[i], a.imaginary[i] - b.imaginary[i])
}

template <int kWidth>
SAMEBITS_INLINE Complexes<kWidth> conjugate(const Complexes<kWidth>& x) {
  SAMEBITS_FOR_LINES(x.real[i], -x.imaginary[i])
}

template <int kWidth>
SAMEBITS_INLINE Complexes<kWidth> times_i(const Complexes<kWidth>& x) {
  SAMEBITS_FOR_LINES(-x.imaginary[i], x.real[i])
}

template <int kWidth>
SAMEBITS_INLINE Complexes<kWidth> times(const Complexes<kWidth>& x, const Root& w) {
  SAMEBITS_FOR_LINES(fma(x.real[i], w.real[0], -(x.imaginary[i] * w.imaginary[0])),
                     fma(x.real[i], w.imaginary[0], x.imaginary[i] * w.real[0]))
}

template <int kWidth>
SAMEBITS_INLINE Complexes<kWidth> plus_multiple(const Complexes<kWidth>& sum, double factor,
                                                const Complexes<kWidth>& x) {
  SAMEBITS_FOR_LINES(fma(factor, x.real[i], sum.real[i]),
                     fma(factor, x.imaginary[i], sum.imaginary[i]))
}

#undef SAMEBITS_FOR_LINES

// Fours, then a two, then the odd primes in ascending order.
SAMEBITS_INLINE int64_t next_radix(int64_t length) {
  if (length % 2 == 0) return length % 4 == 0 ? 4 : 2;
  int64_t radix = 3;
  while (length % radix != 0 && radix <= kLargestRadix) radix += 2;
  return radix;
}

// One pass over `length` points, which are `done` interleaved transforms still to be taken.
template <int kWidth>
struct StockhamPass {
  using Value = Complexes<kWidth>;

  const Root* roots;  // of order `length`
  int64_t length;
  int64_t done;  // the product of the earlier radices
  const Value* __restrict x;
  Value* __restrict y;

  // kRadix is the radix, or 0 for an odd one that is known only now.
  template <int kRadix>
  SAMEBITS_INLINE void run(int64_t given_radix) const {
    const int64_t radix = kRadix > 0 ? kRadix : given_radix;
    const int64_t span = length / radix;
    for (int64_t first = 0; first < span; first += done) {
      for (int64_t line = 0; line < done; ++line) {
        const Value* in = x + first + line;
        const Results out{y + radix * first + line, done, roots, first};
        if constexpr (kRadix == 2) {
          out.set(0, plus(in[0], in[span]));
          out.set(1, minus(in[0], in[span]));
        } else if constexpr (kRadix == 4) {
          butterfly_of_four(in, span, out);
        } else {
          odd_butterfly<(kRadix > 0 ? kRadix : kLargestRadix)>(radix, in, span, out);
        }
      }
    }
  }

 private:
  // Result k of a butterfly is multiplied by its twiddle factor, unless that is 1.
  struct Results {
    Value* first;
    int64_t step;
    const Root* roots;
    int64_t turn;

    SAMEBITS_INLINE void set(int64_t k, const Value& value) const {
      if (k == 0 || turn == 0) {
        first[k * step] = value;
      } else {
        first[k * step] = times(value, roots[k * turn]);
      }
    }
  };

  static SAMEBITS_INLINE void butterfly_of_four(const Value* in, int64_t span, const Results& out) {
    const Value even_sum = plus(in[0], in[2 * span]);
    const Value even_difference = minus(in[0], in[2 * span]);
    const Value odd_sum = plus(in[span], in[3 * span]);
    const Value odd_difference = times_i(minus(in[span], in[3 * span]));
    out.set(0, plus(even_sum, odd_sum));
    out.set(1, minus(even_difference, odd_difference));
    out.set(2, minus(even_sum, odd_sum));
    out.set(3, plus(even_difference, odd_difference));
  }

  // Inputs j and radix - j share their cosines and sines, and so do such outputs.
  template <int kMost>
  SAMEBITS_INLINE void odd_butterfly(int64_t radix, const Value* in, int64_t span,
                                     const Results& out) const {
    Value sums[kMost / 2];
    Value differences[kMost / 2];
    Value total = in[0];
    for (int64_t j = 1; 2 * j < radix; ++j) {
      sums[j - 1] = plus(in[j * span], in[(radix - j) * span]);
      differences[j - 1] = minus(in[j * span], in[(radix - j) * span]);
      total = plus(total, sums[j - 1]);
    }
    out.set(0, total);
    for (int64_t k = 1; 2 * k < radix; ++k) {
      Value cosines = in[0];
      Value sines{};
      for (int64_t j = 1, turn = k; 2 * j < radix; ++j, turn += turn + k < radix ? k : k - radix) {
        cosines = plus_multiple(cosines, roots[turn * span].real[0], sums[j - 1]);
        sines = plus_multiple(sines, roots[turn * span].imaginary[0], differences[j - 1]);
      }
      out.set(k, plus(cosines, times_i(sines)));
      out.set(radix - k, minus(cosines, times_i(sines)));
    }
  }
};

// The forward transform of x. It uses `spare` too, and swaps the two so that x has the result.
template <int kWidth>
SAMEBITS_INLINE void stockham(const Root* roots, int64_t length, Complexes<kWidth>*& x,
                              Complexes<kWidth>*& spare) {
  for (int64_t done = 1; done < length;) {
    const int64_t radix = next_radix(length / done);
    const StockhamPass<kWidth> pass{roots, length, done, x, spare};
    switch (radix) {
      case 2: pass.template run<2>(radix); break;
      case 3: pass.template run<3>(radix); break;
      case 4: pass.template run<4>(radix); break;
      case 5: pass.template run<5>(radix); break;
      default: pass.template run<0>(radix);
    }
    Complexes<kWidth>* const written = spare;
    spare = x;
    x = written;
    done *= radix;
  }
}

}  // namespace spec
}  // namespace samebits
