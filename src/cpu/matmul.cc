// Matrix multiplication: chooses among the kernel for small matrices, the GEMV and the GEMM.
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

template <class T>
bool try_small(const Machine& machine, const MatmulArgs<T>& args) {
  const Loops<T>& loops = machine.simd->loops<T>();
  const int64_t columns = args.out.size(2);
  const int64_t depth = args.a.size(2);
  const int64_t steps = args.out.size(1) * depth * ceil_div(columns, loops.lanes);
  const auto has_rows = [&](const auto& view) {
    return view.data == nullptr || columns == 1 || view.stride(2) == 1;
  };
  if (depth == 0 || steps > kChainLength || columns > int64_t{2} * kMaxLanes || !has_rows(args.b) ||
      !has_rows(args.out) || !has_rows(args.bias)) {
    return false;
  }
  parallel_ranges(machine.pool, args.out.size(0), steps + 16,
                  [&](int64_t begin, int64_t end) { loops.small_matmuls(args, begin, end); });
  return true;
}

}  // namespace

template <class S>
void run(const Machine& machine, const MatmulArgs<S>& args) {
  const Layout& a = args.a.layout;
  const Layout& b = args.b.layout;
  if (args.out.layout.count() == 0) return;
  if (machine.simd != nullptr) {
    if constexpr (std::is_floating_point_v<S>) {
      if (try_small(machine, args)) return;
    }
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
