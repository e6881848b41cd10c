// Moving floating-point data between layouts, for the tuned kernels. All need `machine.simd`.
#pragma once

#include "cpu/kernels.h"

namespace samebits::cpu {

// `from` has the sizes of `to`, and they do not overlap.
template <class T>
void copy(const Machine& machine, const Output<T>& to, const Input<T>& from);

// to[i] = from[i * stride]
template <class T>
void read_run(T* to, const T* from, int64_t stride, int64_t count) {
  if (stride == 1) {
    std::memcpy(to, from, count * sizeof(T));
  } else if (stride == 0) {
    std::fill_n(to, count, T{*from});
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
  }
}

// Offsets that place the rows and columns of a block in a tensor.
struct Placement {
  const int64_t* rows;
  const int64_t* columns;
};

inline constexpr int64_t kMaxSpread = 512;

// to[place.rows[r] + place.columns[c]] = block[r * stride + c], for at most kMaxSpread of each.
template <class S>
void spread(const Simd& simd, S* to, Placement place, const Compute<S>* block, int64_t stride,
            int64_t rows, int64_t columns);

}  // namespace samebits::cpu
