#include "cpu/packed_operand.h"

#include "cpu/copy.h"

namespace samebits::cpu {

template <class T>
void multiply_in_order(const Machine& machine, const MatmulArgs<T>& args, GemmOrder order) {
  if (order == GemmOrder::chain_sum) return run(machine, args);
  gemm<T>(machine, {.a = {args.a.data, {}, {args.a.layout[1]}, {args.a.layout[2]}},
                    .b = {args.b.data, {}, {args.b.layout[2]}, {args.b.layout[1]}},
                    .out = {args.out.data, {}, {args.out.layout[1]}, {args.out.layout[2]}},
                    .scale = args.scale,
                    .order = order});
}

template <class T>
PackedOperand<T>::PackedOperand(const Machine& machine, const Input<T>& b, bool reused)
    : machine_(machine), b_(b) {
  if (!reused || b.layout.count() == 0) return;
  const int64_t width = machine.simd->loops<T>().panel_width();
  const int64_t columns = b.size(2);
  const Layout layout = Layout::contiguous({ceil_div(columns, width), b.size(1), width});
  memory_ = allocate<T>(layout.count());
  panels_ = {memory_.get(), layout};
  for (int64_t first = 0; first < columns; first += width) {
    const int64_t count = lesser(width, columns - first);
    copy(machine, panels_.narrow(0, first / width, 1).narrow(2, 0, count),
         b.narrow(2, first, count));
  }
}

template <class T>
void PackedOperand<T>::multiply_columns(int64_t first, const Input<T>& a, const Output<T>& out,
                                        T scale) const {
  multiply(0, first, a, out, scale, GemmOrder::chain_sum);
}

template <class T>
void PackedOperand<T>::multiply_rows(int64_t first, const Input<T>& a, const Output<T>& out,
                                     T scale, GemmOrder order) const {
  multiply(first, 0, a, out, scale, order);
}

template <class T>
void PackedOperand<T>::multiply(int64_t row, int64_t column, const Input<T>& a,
                                const Output<T>& out, T scale, GemmOrder order) const {
  const int64_t depth = a.size(2);
  if (memory_ == nullptr) {
    const Input<T> b = b_.narrow(1, row, depth).narrow(2, column, out.size(2));
    return multiply_in_order<T>(machine_, {a, b, out, {}, scale}, order);
  }
  const Layout& panels = panels_.layout;
  const T* corner = &panels_(column / panels[2].size, row);
  gemm<T>(machine_, {.a = {a.data, {}, {a.layout[1]}, {a.layout[2]}},
                     .b = {corner, {}, {panels[0], panels[2]}, {{depth, panels[1].stride}}},
                     .out = {out.data, {}, {out.layout[1]}, {out.layout[2]}},
                     .scale = scale,
                     .order = order});
}

SAMEBITS_INSTANTIATE(multiply_in_order)
template class PackedOperand<float>;
template class PackedOperand<double>;

}  // namespace samebits::cpu
