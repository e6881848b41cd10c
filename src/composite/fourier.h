// Fourier transforms along one dimension: their tables, and the sharing of their lines.
#pragma once

#include "spec/device.h"
#include "spec/fourier_lines.h"

namespace samebits::composite {

template <class T>
struct Fourier {
  FourierKind kind;
  int64_t length;  // of the line in time, which is below 2^31
  Lines<const T> x;
  Lines<T> out;
  double scale;
};

// The number of workers changes no bit.
template <class T>
void transform(const Device& device, const Fourier<T>& fourier, int64_t most_workers);

}  // namespace samebits::composite
