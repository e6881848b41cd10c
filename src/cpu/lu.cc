// LU factorisation in panels. A panel is transposed, so that its steps run down adjacent elements.
// The threads then share the strips to its right, where each element takes those steps in order.
#include "cpu/buffer.h"
#include "cpu/copy.h"

namespace samebits::cpu {
namespace {

// Below this order, a matrix costs less than its transposition.
constexpr int64_t kSmallestBlockedOrder = 12;

class BlockedLu {
 public:
  BlockedLu(const Machine& machine, const LuArgs& args)
      : machine_(machine),
        loops_(machine.simd->matrices),
        args_(args),
        // An odd number of cache lines, so that a row's factors fall in different sets.
        pitch_((ceil_div(args.a.size(1), kLineElements<double>) | 1) * kLineElements<double>),
        panel_(allocate<double>(kLuPanelColumns * pitch_)) {}

  void factor(int64_t m) {
    const Matrices& a = args_.a;
    for (int64_t first = 0; first < args_.pivots.size(1); first += kLuPanelColumns) {
      const int64_t steps = lesser(kLuPanelColumns, args_.pivots.size(1) - first);
      const int64_t rows = a.size(1) - first;
      const Matrices given{&a(m, first, first), {{steps, 1}, {rows, a.stride(1)}}};
      const Matrices panel{panel_.get(), {{steps, pitch_}, {rows, 1}}};
      copy<double>(machine_, panel, given);
      for (int64_t k = 0; k < steps; ++k) {
        choose_pivot(panel, m, first, k);
        eliminate(panel, k);
      }
      copy<double>(machine_, given, panel);
      const int64_t right = a.size(2) - first - steps;
      const int64_t width = loops_.strip_columns;
      parallel_each(machine_.pool, ceil_div(right, width), rows * steps * width / 8,
                    [&](int64_t strip) {
                      loops_.update_after_panel({panel.data, pitch_, steps, rows,
                                                 given.data + steps + strip * width, a.stride(1),
                                                 right - strip * width});
                    });
    }
  }

 private:
  void choose_pivot(const Matrices& panel, int64_t m, int64_t first, int64_t k) const {
    const double* column = &panel(k);
    int64_t best = k;
    double largest = std::abs(column[k]);
    for (int64_t row = k + 1; row < panel.size(1); ++row) {
      if (std::abs(column[row]) > largest) largest = std::abs(column[best = row]);
    }
    args_.pivots(m, first + k) = static_cast<int32_t>(first + best + 1);
    if (largest == 0 && args_.info[m] == 0) args_.info[m] = static_cast<int32_t>(first + k + 1);
    if (best == k) return;
    for (int64_t step = 0; step < panel.size(0); ++step)
      std::swap(panel(step, k), panel(step, best));
    double* row = &args_.a(m, first + k);
    std::swap_ranges(row, row + args_.a.size(2), &args_.a(m, first + best));
  }

  void eliminate(const Matrices& panel, int64_t k) const {
    const double pivot = panel(k, k);
    if (pivot == 0) return;
    double* factors = &panel(k, k) + 1;
    const int64_t count = panel.size(1) - k - 1;
    for (int64_t i = 0; i < count; ++i) factors[i] /= pivot;
    for (int64_t later = k + 1; later < panel.size(0); ++later) {
      loops_.add_multiple(-panel(later, k), factors, &panel(later, k) + 1, count);
    }
  }

  const Machine& machine_;
  const MatrixLoops& loops_;
  const LuArgs& args_;
  int64_t pitch_;
  Buffer<double> panel_;
};

}  // namespace

bool try_run(const Machine& machine, const LuArgs& args) {
  const Matrices& a = args.a;
  if (machine.simd == nullptr || std::max(a.size(1), a.size(2)) < kSmallestBlockedOrder)
    return false;
  parallel_ranges(machine.pool, a.size(0), a.size(1) * a.size(2) * args.pivots.size(1) / 4,
                  [&](int64_t begin, int64_t end) {
                    BlockedLu lu(machine, args);
                    for (int64_t m = begin; m < end; ++m) lu.factor(m);
                  });
  return true;
}

}  // namespace samebits::cpu
