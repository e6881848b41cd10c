// The fast Fourier transform, by Stockham's passes. Float64 is double, or a vector with the same
// element of several lines, so a line's bits depend on it alone.

struct Complex {
  Float64 real;
  Float64 imaginary;
};

SAMEBITS_INLINE Complex plus(Complex a, Complex b) {
  return {a.real + b.real, a.imaginary + b.imaginary};
}
SAMEBITS_INLINE Complex minus(Complex a, Complex b) {
  return {a.real - b.real, a.imaginary - b.imaginary};
}
SAMEBITS_INLINE Complex conjugate(Complex x) { return {x.real, -x.imaginary}; }
SAMEBITS_INLINE Complex times_i(Complex x) { return {-x.imaginary, x.real}; }

SAMEBITS_INLINE Complex times(Complex x, Root w) {
  return {fma(x.real, w.real, -(x.imaginary * w.imaginary)),
          fma(x.real, w.imaginary, x.imaginary * w.real)};
}

SAMEBITS_INLINE Complex plus_multiple(Complex sum, double factor, Complex x) {
  return {fma(factor, x.real, sum.real), fma(factor, x.imaginary, sum.imaginary)};
}

// One pass over `length` points, which are `done` interleaved transforms still to be taken.
struct StockhamPass {
  const Root* roots;  // of order `length`
  int64_t length;
  int64_t done;  // the product of the earlier radices
  const Complex* __restrict x;
  Complex* __restrict y;

  // kRadix is the radix, or 0 for an odd one that is known only now.
  template <int kRadix>
  SAMEBITS_INLINE void run(int64_t given_radix) const {
    const int64_t radix = kRadix > 0 ? kRadix : given_radix;
    const int64_t span = length / radix;
    for (int64_t first = 0; first < span; first += done) {
      for (int64_t line = 0; line < done; ++line) {
        const Complex* in = x + first + line;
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
    Complex* first;
    int64_t step;
    const Root* roots;
    int64_t turn;

    SAMEBITS_INLINE void set(int64_t k, const Complex& value) const {
      if (k == 0 || turn == 0) {
        first[k * step] = value;
      } else {
        first[k * step] = times(value, roots[k * turn]);
      }
    }
  };

  static SAMEBITS_INLINE void butterfly_of_four(const Complex* in, int64_t span,
                                                const Results& out) {
    const Complex even_sum = plus(in[0], in[2 * span]);
    const Complex even_difference = minus(in[0], in[2 * span]);
    const Complex odd_sum = plus(in[span], in[3 * span]);
    const Complex odd_difference = times_i(minus(in[span], in[3 * span]));
    out.set(0, plus(even_sum, odd_sum));
    out.set(1, minus(even_difference, odd_difference));
    out.set(2, minus(even_sum, odd_sum));
    out.set(3, plus(even_difference, odd_difference));
  }

  // Inputs j and radix - j share their cosines and sines, and so do such outputs.
  template <int kMost>
  SAMEBITS_INLINE void odd_butterfly(int64_t radix, const Complex* in, int64_t span,
                                     const Results& out) const {
    Complex sums[kMost / 2];
    Complex differences[kMost / 2];
    Complex total = in[0];
    for (int64_t j = 1; 2 * j < radix; ++j) {
      sums[j - 1] = plus(in[j * span], in[(radix - j) * span]);
      differences[j - 1] = minus(in[j * span], in[(radix - j) * span]);
      total = plus(total, sums[j - 1]);
    }
    out.set(0, total);
    for (int64_t k = 1; 2 * k < radix; ++k) {
      Complex cosines = in[0];
      Complex sines{0.0, 0.0};
      for (int64_t j = 1, turn = k; 2 * j < radix; ++j, turn += turn + k < radix ? k : k - radix) {
        cosines = plus_multiple(cosines, roots[turn * span].real, sums[j - 1]);
        sines = plus_multiple(sines, roots[turn * span].imaginary, differences[j - 1]);
      }
      out.set(k, plus(cosines, times_i(sines)));
      out.set(radix - k, minus(cosines, times_i(sines)));
    }
  }
};

// The forward transform of x. It uses `spare` too, and swaps the two so that x has the result.
SAMEBITS_INLINE void stockham(const Root* roots, int64_t length, Complex*& x, Complex*& spare) {
  for (int64_t done = 1; done < length;) {
    const int64_t radix = next_radix(length / done);
    const StockhamPass pass{roots, length, done, x, spare};
    switch (radix) {
      case 2: pass.run<2>(radix); break;
      case 3: pass.run<3>(radix); break;
      case 4: pass.run<4>(radix); break;
      case 5: pass.run<5>(radix); break;
      default: pass.run<0>(radix);
    }
    Complex* const written = spare;
    spare = x;
    x = written;
    done *= radix;
  }
}
