// Singular values and symmetric eigenvalues under numerics 2. They run on the host, whatever the
// device: cpu/spectra.cc has the steps, and implicit_qr.h the iteration.
#pragma once

#include "spec/linear_algebra.h"

namespace samebits {

enum class SpectrumStatus : std::uint8_t {
  solved,
  // The errors are small beside the largest value, and so may swamp those of a graded matrix.
  needs_jacobi,
  not_finite,
};

// For a batch of matrices with at least as many rows as columns, in host memory.
struct Spectra {
  View<const double> a;
  View<double> values;
  // A graded matrix is solved only if no value is smaller than this share of the largest.
  double least_share;
  SpectrumStatus* status;
};

// Reads the lower triangle. The values ascend.
struct EigenArgs : Spectra {
  Matrices vectors;  // optional, with contiguous columns
};

// The values descend.
struct SvdArgs : Spectra {
  // Both or neither, with contiguous columns. `left` may have more of them than there are values.
  Matrices left, right;
};

}  // namespace samebits
