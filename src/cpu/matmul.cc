// Matrix multiplication: chooses between the GEMV and the GEMM.
#include "spec/matmul.h"

#include "cpu/gemm.h"
#include "cpu/gemv.h"

namespace samebits::cpu {
namespace {

template <class T>
GemmOutput<T> as_output(const View<T>& view) {
  if (view.data == nullptr) return {};
  return {view.data, {view.layout[0]}, {view.layout[1]}, {view.layout[2]}};
}

}  // namespace

template <class S>
void run(const Machine& machine, const MatmulArgs<S>& args) {
  const Layout& a = args.a.layout;
  const Layout& b = args.b.layout;
  if (args.out.layout.count() == 0) return;
  if (machine.simd != nullptr) {
    if (try_gemv(machine, args)) return;
    return gemm<S>(machine, {.a = {args.a.data, {a[0]}, {a[1]}, {a[2]}},
                             .b = {args.b.data, {b[0]}, {b[2]}, {b[1]}},
                             .out = as_output(args.out),
                             .bias = as_output(args.bias),
                             .scale = args.scale});
  }
  const int64_t rows = args.out.size(1);
  const int64_t columns = args.out.size(2);
  parallel_each(machine.pool, args.out.layout.count(), a[2].size, [&](int64_t element) {
    const int64_t batch = element / (rows * columns);
    const int64_t row = element / columns % rows;
    const int64_t column = element % columns;
    args.out(batch, row, column) = spec::matmul_element(args, batch, row, column);
  });
}

SAMEBITS_STORED_TYPES(SAMEBITS_CPU_KERNEL, MatmulArgs)

}  // namespace samebits::cpu
