// Runs of stored elements to and from the type that a kernel computes in. `simd` is optional.
#pragma once

#include "cpu/buffer.h"
#include "cpu/copy.h"

namespace samebits::cpu {

// to[i] = from[i * stride]
template <class T, class S>
void widen_run(const Simd* simd, T* to, const S* from, int64_t stride, int64_t count) {
  if constexpr (std::is_same_v<S, T>) {
    read_run(to, from, stride, count);
  } else if (stride == 0) {
    std::fill_n(to, count, spec::widen<T>(*from));
  } else if (stride == 1 && simd != nullptr) {
    simd->loops<T>().widen_any(to, from, type_of<S>(), count);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = spec::widen<T>(from[i * stride]);
  }
}

// to[i * stride] = from[i]
template <class S, class T>
void narrow_run(const Simd* simd, S* to, int64_t stride, const T* from, int64_t count) {
  if (stride == 1 && simd != nullptr)
    return simd->loops<T>().narrow_any(to, type_of<S>(), from, count);
  for (int64_t i = 0; i < count; ++i) to[i * stride] = spec::narrow<S>(from[i]);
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
