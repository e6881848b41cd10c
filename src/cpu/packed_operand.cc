#include "cpu/packed_operand.h"

#include "cpu/copy.h"
#include "cpu/gemm.h"
#include "spec/matmul.h"

namespace samebits::cpu {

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
void PackedOperand<T>::multiply(const Input<T>& a, const Output<T>& out, T scale) const {
  const int64_t depth = a.size(2);
  if (memory_ == nullptr) {
    const Input<T> b = b_.narrow(1, 0, depth).narrow(2, 0, out.size(2));
    return run(machine_, MatmulArgs<T>{a, b, out, {}, scale});
  }
  const Layout& panels = panels_.layout;
  gemm<T>(machine_, {.a = {a.data, {}, {a.layout[1]}, {a.layout[2]}},
                     .b = {panels_.data, {}, {panels[0], panels[2]}, {{depth, panels[1].stride}}},
                     .out = {out.data, {}, {out.layout[1]}, {out.layout[2]}},
                     .scale = scale});
}

template class PackedOperand<float>;

}  // namespace samebits::cpu
