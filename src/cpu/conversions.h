// Runs of stored elements to and from the type that a kernel computes in. `simd` is optional.
#pragma once

#include "cpu/buffer.h"
#include "cpu/copy.h"

namespace samebits::cpu {

template <class S, class T>
inline constexpr bool kConvertsOnVectors = std::is_same_v<T, float> &&
                                           (std::is_same_v<S, Float16> ||
                                            std::is_same_v<S, BFloat16>);

// to[i] = from[i * stride]
template <class T, class S>
void widen_run(const Simd* simd, T* __restrict to, const S* __restrict from, int64_t stride,
               int64_t count) {
  if constexpr (kConvertsOnVectors<S, T>) {
    if (simd != nullptr && stride == 1) return simd->storage<S>().widen_run(to, from, count);
  }
  if constexpr (std::is_same_v<S, T>) {
    read_run(to, from, stride, count);
  } else if (stride == 0) {
    std::fill_n(to, count, spec::widen<T>(*from));
  } else if (stride == 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = spec::widen<T>(from[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = spec::widen<T>(from[i * stride]);
  }
}

template <class T>
bool fit_in_int32(const T* values, int64_t count) {
  int outliers = 0;
  for (int64_t i = 0; i < count; ++i) outliers |= spec::abs(values[i]) < T(0x1p31) ? 0 : 1;
  return outliers == 0;
}

// to[i * stride] = from[i]
template <class S, class T>
void narrow_run(const Simd* simd, S* __restrict to, int64_t stride, const T* __restrict from,
                int64_t count) {
  if (simd == nullptr || stride != 1) {
    for (int64_t i = 0; i < count; ++i) to[i * stride] = spec::narrow<S>(from[i]);
    return;
  }
  if constexpr (kConvertsOnVectors<S, T>) return simd->storage<S>().narrow_run(to, from, count);
  if constexpr (std::is_integral_v<S>) {
    // Without saturation, the compiler makes this a vector loop.
    if (fit_in_int32(from, count)) {
      for (int64_t i = 0; i < count; ++i) to[i] = static_cast<S>(static_cast<int32_t>(from[i]));
      return;
    }
  }
  for (int64_t i = 0; i < count; ++i) to[i] = spec::narrow<S>(from[i]);
}

// One row at a time of a contiguous matrix, in the compute type. A 16-bit row passes through a
// buffer that stays in the cache. A null matrix gives null rows.
template <class S>
class WideRow {
  using T = Compute<S>;
  static constexpr bool kConverts = !std::is_floating_point_v<std::remove_const_t<S>>;

 public:
  WideRow(const Simd& simd, S* matrix, int64_t length)
      : simd_(simd),
        matrix_(matrix),
        length_(length),
        buffer_(kConverts && matrix != nullptr ? allocate<T>(length) : nullptr) {}

  const T* read(int64_t row) const {
    if (buffer_ != nullptr) widen_run(&simd_, buffer_.get(), matrix_ + row * length_, 1, length_);
    return place_of(row);
  }

  // Where to compute a row, before `write`.
  auto* place_of(int64_t row) const {
    if constexpr (kConverts) {
      return buffer_.get();
    } else {
      return matrix_ == nullptr ? nullptr : matrix_ + row * length_;
    }
  }

  void write(int64_t row) const {
    if (buffer_ != nullptr) narrow_run(&simd_, matrix_ + row * length_, 1, buffer_.get(), length_);
  }

 private:
  const Simd& simd_;
  S* matrix_;
  int64_t length_;
  Buffer<T> buffer_;
};

}  // namespace samebits::cpu
