// The Fourier transform of a line of any length, or of one in each lane. The work is in float64,
// and each result is rounded once. It follows fft.inc.

// Steps count elements of T. `to` may be `from`.
template <class T>
struct FourierLine {
  FourierPlan plan;
  double scale;
  const T* from;
  int64_t from_step;
  T* to;
  int64_t to_step;
  int64_t results;
  int64_t gap;  // from a real part to its imaginary one

  // `scratch` holds twice the padded length.
  SAMEBITS_INLINE void run(Complex* scratch) const {
    read(scratch);
    write(transform(scratch, scratch + plan.padded));
  }

 private:
  // An inverse transform is the conjugate of the forward transform of the conjugate.
  SAMEBITS_INLINE void read(Complex* points) const {
    const int64_t step = from_step;
    const int64_t count = plan.points;
    if (plan.kind == FourierKind::to_real) {
      for (int64_t k = 0; k < count; ++k) points[k] = conjugate(packed_frequency(k));
    } else if (plan.kind != FourierKind::from_real) {
      const double sign = plan.kind == FourierKind::forward ? 1 : -1;
      for (int64_t k = 0; k < count; ++k) points[k] = gather(k * step, gap, sign);
    } else if (plan.is_packed()) {
      for (int64_t k = 0; k < count; ++k) points[k] = gather(2 * k * step, step, 1);
    } else {
      for (int64_t k = 0; k < count; ++k) points[k] = real_part(gather(k * step, 0, 1));
    }
  }

  SAMEBITS_INLINE Complex packed_frequency(int64_t k) const {
    const Complex own = given_frequency(k);
    if (!plan.is_packed()) return own;
    const Complex mirror = conjugate(given_frequency(plan.points - k));
    const Complex odd = times(minus(own, mirror), {plan.twists[k].real, -plan.twists[k].imaginary});
    return plus(plus(own, mirror), times_i(odd));
  }

  SAMEBITS_INLINE Complex given_frequency(int64_t k) const {
    const int64_t first = lesser(k, plan.length - k);
    const Complex value = gather(first * from_step, gap, first == k ? 1 : -1);
    return is_real_frequency(k) ? real_part(value) : value;
  }

  SAMEBITS_INLINE const Complex* transform(Complex* points, Complex* spare) const {
    if (plan.chirp != nullptr) {
      for (int64_t k = 0; k < plan.points; ++k) points[k] = times(points[k], plan.chirp[k]);
      for (int64_t k = plan.points; k < plan.padded; ++k) points[k] = {0.0, 0.0};
    }
    // With a chirp, the transform is a convolution, which takes two FFTs.
    for (int round = 0; round < 2; ++round) {
      stockham(plan.roots, plan.padded, points, spare);
      if (plan.chirp == nullptr) break;
      for (int64_t k = 0; round == 0 && k < plan.padded; ++k) {
        points[k] = conjugate(times(points[k], plan.filter[k]));
      }
      for (int64_t k = 0; round == 1 && k < plan.points; ++k) {
        points[k] = times(conjugate(points[k]), plan.chirp[k]);
      }
    }
    return points;
  }

  SAMEBITS_INLINE void write(const Complex* points) const {
    const int64_t count = results;
    const int64_t step = to_step;
    if (plan.kind == FourierKind::from_real) {
      for (int64_t k = 0; k < count; ++k) {
        const int64_t first = lesser(k, plan.length - k);
        scatter(k * step, gap, first == k ? 1 : -1, found_frequency(points, first));
      }
    } else if (plan.kind != FourierKind::to_real) {
      const double sign = plan.kind == FourierKind::forward ? 1 : -1;
      for (int64_t k = 0; k < count; ++k) scatter(k * step, gap, sign, points[k]);
    } else if (plan.is_packed()) {
      for (int64_t k = 0; k < count / 2; ++k) scatter(2 * k * step, step, -1, points[k]);
    } else {
      for (int64_t k = 0; k < count; ++k) scatter(k * step, 0, 1, points[k]);
    }
  }

  SAMEBITS_INLINE Complex found_frequency(const Complex* points, int64_t k) const {
    Complex value = points[k == plan.points ? 0 : k];
    if (plan.is_packed()) {
      const Complex mirror = conjugate(points[k == 0 ? 0 : plan.points - k]);
      const Complex odd = times(minus(value, mirror), plan.twists[k]);
      value = plus_multiple({0.0, 0.0}, 0.5, minus(plus(value, mirror), times_i(odd)));
    }
    return is_real_frequency(k) ? real_part(value) : value;
  }

  SAMEBITS_INLINE bool is_real_frequency(int64_t k) const { return k == 0 || 2 * k == plan.length; }

  static SAMEBITS_INLINE Complex real_part(Complex value) { return {value.real, 0.0}; }

  // The imaginary part lies `apart` after the real one, and is multiplied by `sign`.
  SAMEBITS_INLINE Complex gather(int64_t at, int64_t apart, double sign) const {
    return {load_doubles(from + at), sign * load_doubles(from + at + apart)};
  }

  // If they are not apart, the real part stays. Adding 0 keeps a real line's angle from being -pi.
  SAMEBITS_INLINE void scatter(int64_t at, int64_t apart, double sign, Complex value) const {
    store_doubles(to + at + apart, value.imaginary * (sign * scale) + 0.0);
    store_doubles(to + at, value.real * scale + 0.0);
  }
};
