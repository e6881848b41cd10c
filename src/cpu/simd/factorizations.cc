// The inner loops of cpu/reflections.cc, cpu/lu.cc, cpu/jacobi.cc and cpu/spectra.cc. A chain
// cannot be spread over a vector, so each lane takes a column, or a pair of columns.
#include <algorithm>

#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

constexpr int64_t kWidth = kLanes<double>;

// Each element takes the panel's steps in their order, and stays in a register meanwhile. The
// first row is copied to `kept`, if that is not null.
template <int kRows>
SAMEBITS_INLINE void eliminate_rows(const PanelUpdate& update, const Doubles* pivot_rows,
                                    int64_t row, int64_t steps, Doubles* kept) {
  double* first = update.rest + row * update.stride;
  Doubles tile[kRows][kStripVectors];
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kStripVectors; ++i) {
    const int64_t column = i % kStripVectors * kWidth;
    const double* from = first + i / kStripVectors * update.stride + column;
    tile[i / kStripVectors][i % kStripVectors] =
        load(from, std::max<int64_t>(update.columns - column, 0));
    __builtin_prefetch(from + kRows * update.stride);
  }
  for (int64_t k = 0; k < steps; ++k) {
    const double* factors = update.factors + k * update.pitch;
    if (factors[k] == 0) continue;
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kStripVectors; ++i) {
      Doubles& element = tile[i / kStripVectors][i % kStripVectors];
      element = fma(-Doubles(factors[row + i / kStripVectors]),
                    pivot_rows[k * kStripVectors + i % kStripVectors], element);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kStripVectors; ++i) {
    const int64_t column = i % kStripVectors * kWidth;
    const Doubles element = tile[i / kStripVectors][i % kStripVectors];
    store(first + i / kStripVectors * update.stride + column, element,
          std::max<int64_t>(update.columns - column, 0));
    if (kept != nullptr && i < kStripVectors) kept[i] = element;
  }
}

}  // namespace

void dot_strip(const double* v, const double* strip, int64_t rows, double* chains) {
  Doubles sums[kStripVectors] = {0.0, 0.0, 0.0, 0.0};
  for (int64_t i = 0; i < rows; ++i, strip += kStripVectors * kWidth) {
#pragma GCC unroll 4
    for (int c = 0; c < kStripVectors; ++c) sums[c] = fma(v[i], load(strip + c * kWidth), sums[c]);
  }
#pragma GCC unroll 4
  for (int c = 0; c < kStripVectors; ++c) store(chains + c * kWidth, sums[c]);
}

void update_strip(const double* v, const double* factors, double* strip, int64_t rows) {
  Doubles scales[kStripVectors];
#pragma GCC unroll 4
  for (int c = 0; c < kStripVectors; ++c) scales[c] = load(factors + c * kWidth);
  // Upwards, since the rows that `dot_strip` read last are still in the cache.
  for (int64_t i = rows - 1; i >= 0; --i) {
    const Doubles element = v[i];
    double* row = strip + i * kStripVectors * kWidth;
#pragma GCC unroll 4
    for (int c = 0; c < kStripVectors; ++c) {
      store(row + c * kWidth, fma(scales[c], element, load(row + c * kWidth)));
    }
  }
}

void add_multiple(double factor, const double* x, double* y, int64_t count) {
  for (int64_t i = 0; i < count; i += kWidth) {
    store(y + i, fma(factor, load(x + i, count - i), load(y + i, count - i)), count - i);
  }
}

void update_after_panel(const PanelUpdate& shared) {
  constexpr int kRows = kRegisters / 8;
  const PanelUpdate update = shared;  // which the stores cannot be taken to change
  Doubles pivot_rows[kLuPanelColumns * kStripVectors];
  int64_t row = 0;
  for (; row < update.steps; ++row) {
    eliminate_rows<1>(update, pivot_rows, row, row, pivot_rows + row * kStripVectors);
  }
  for (; row + kRows <= update.rows; row += kRows) {
    eliminate_rows<kRows>(update, pivot_rows, row, update.steps, nullptr);
  }
  for (; row < update.rows; ++row)
    eliminate_rows<1>(update, pivot_rows, row, update.steps, nullptr);
}

void dot_pairs(const double* a, const int64_t* p, const int64_t* q, int64_t rows, double* chains) {
  Doubles first = 0.0, second = 0.0, mixed = 0.0;
  int64_t row = 0;
  for (; row + kWidth <= rows; row += kWidth) {
    Doubles left[kWidth], right[kWidth];
    load_transposed(a + row, p, left);
    load_transposed(a + row, q, right);
#pragma GCC unroll 8
    for (int i = 0; i < kWidth; ++i) {
      first = fma(left[i], left[i], first);
      second = fma(right[i], right[i], second);
      mixed = fma(left[i], right[i], mixed);
    }
  }
  for (; row < rows; ++row) {
    double left[kWidth], right[kWidth];
    for (int lane = 0; lane < kWidth; ++lane) {
      left[lane] = a[p[lane] + row];
      right[lane] = a[q[lane] + row];
    }
    first = fma(load(left), load(left), first);
    second = fma(load(right), load(right), second);
    mixed = fma(load(left), load(right), mixed);
  }
  store(chains, first);
  store(chains + kWidth, second);
  store(chains + 2 * kWidth, mixed);
}

void turn_strip(const Givens* turns, int64_t count, double* strip, int64_t pitch) {
  Doubles carried[kStripVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kStripVectors; ++v) carried[v] = load(strip + v * kWidth);
  for (int64_t i = 0; i < count; ++i, strip += pitch) {
    const Doubles cosine = turns[i].cosine;
    const Doubles sine = turns[i].sine;
#pragma GCC unroll 4
    for (int v = 0; v < kStripVectors; ++v) {
      const Doubles next = load(strip + pitch + v * kWidth);
      store(strip + v * kWidth, fma(cosine, carried[v], sine * next));
      carried[v] = fma(-sine, carried[v], cosine * next);
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < kStripVectors; ++v) store(strip + v * kWidth, carried[v]);
}

void rotate(const Rotation& rotation, double* first, double* second, int64_t count) {
  const Doubles cosine = rotation.cosine;
  const Doubles sine = rotation.sine;
  for (int64_t i = 0; i < count; i += kWidth) {
    const Doubles left = load(first + i, count - i);
    const Doubles right = load(second + i, count - i);
    store(first + i, cosine * left - sine * right, count - i);
    store(second + i, sine * left + cosine * right, count - i);
  }
}

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
