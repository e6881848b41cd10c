// Products so small that planning and packing would cost more than their arithmetic, under
// cpu/matmul.cc. Each is one chain deep, and its operands are read where they lie.
#include "cpu/simd/loops.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

template <int kRows, class T>
SAMEBITS_INLINE void multiply_small_rows(const MatmulArgs<T>& args, int64_t batch, int64_t row,
                                         int64_t column) {
  const int64_t count = args.out.size(2) - column;
  const StridedMatrix<T> a{&args.a(batch, row), args.a.stride(1), args.a.stride(2)};
  const StridedMatrix<T> b{&args.b(batch, 0, column), args.b.stride(1), 1};
  Vector<T> chains[kRows];
#pragma GCC unroll 8
  for (Vector<T>& chain : chains) chain = T(0);
  for (int64_t k = 0, depth = args.a.size(2); k < depth; ++k) {
    const Vector<T> values = load(b.at(k, 0), count);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) chains[i] = fma(*a.at(i, k), values, chains[i]);
  }
  const T scale = args.scale;
  T* out = &args.out(batch, row, column);
  const int64_t out_stride = args.out.stride(1);
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    Vector<T> result = (chains[i] + T(0)) * scale;
    if (args.bias.data != nullptr)
      result = result + load(&args.bias(batch, row + i, column), count);
    store(out + i * out_stride, result, count);
  }
}

}  // namespace

template <class T>
void small_matmuls(const MatmulArgs<T>& args, int64_t begin, int64_t end) {
  const int64_t rows = args.out.size(1);
  for (int64_t batch = begin; batch < end; ++batch) {
    for (int64_t column = 0; column < args.out.size(2); column += kLanes<T>) {
      int64_t row = 0;
      for (; row + 8 <= rows; row += 8) multiply_small_rows<8>(args, batch, row, column);
      for (; row + 4 <= rows; row += 4) multiply_small_rows<4>(args, batch, row, column);
      for (; row < rows; ++row) multiply_small_rows<1>(args, batch, row, column);
    }
  }
}

SAMEBITS_INSTANTIATE(small_matmuls)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
