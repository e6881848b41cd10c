// Moving float32 data between layouts, for the tuned kernels. All need `machine.simd`.
#pragma once

#include "cpu/kernels.h"

namespace samebits::cpu {

// `from` has the sizes of `to`, and they do not overlap.
void copy(const Machine& machine, const Output& to, const Input& from);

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
void spread(const Simd& simd, float* to, Placement place, const float* block, int64_t stride,
            int64_t rows, int64_t columns);

}  // namespace samebits::cpu
