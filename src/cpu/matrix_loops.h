// The inner loops of the factorisations, all in float64. simd/factorizations.cc has them.
#pragma once

#include "spec/implicit_qr.h"
#include "spec/jacobi.h"

namespace samebits::cpu {

inline constexpr int kMaxStripColumns = 32;
inline constexpr int kLuPanelColumns = 32;

// The steps of one panel of an LU factorisation, for up to a strip of the columns to its right.
struct PanelUpdate {
  const double* factors;  // [step, row], from the panel's first pivot down
  int64_t pitch;
  int64_t steps;
  int64_t rows;
  double* rest;  // the same rows
  int64_t stride;
  int64_t columns;
};

// A strip is a matrix of `strip_columns` columns, stored by rows.
struct MatrixLoops {
  int strip_columns;

  // chains[c] is the chain of v[i] * strip[i, c].
  void (*dot_strip)(const double* v, const double* strip, int64_t rows, double* chains);
  // strip[i, c] += factors[c] * v[i]
  void (*update_strip)(const double* v, const double* factors, double* strip, int64_t rows);
  // y[i] += factor * x[i]
  void (*add_multiple)(double factor, const double* x, double* y, int64_t count);
  void (*update_after_panel)(const PanelUpdate& update);
  // Each lane has two columns p and q, at the given offsets. `chains` gets a vector of p p, one of
  // q q and one of p q.
  void (*dot_pairs)(const double* a, const int64_t* p, const int64_t* q, int64_t rows,
                    double* chains);
  void (*rotate)(const Rotation& rotation, double* first, double* second, int64_t count);
  // Turn i rotates the runs of `strip_columns` elements at strip + i * pitch and after it.
  void (*turn_strip)(const Givens* turns, int64_t count, double* strip, int64_t pitch);
};

}  // namespace samebits::cpu
