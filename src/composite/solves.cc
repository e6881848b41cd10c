#include "composite/solves.h"

#include "spec/blocked_solves.h"
#include "spec/for_each.h"
#include "spec/matmul.h"

namespace samebits::composite {
namespace {

constexpr int64_t kBlockRows = SubstituteBlock::kRows;

// The chain sums of a b, left open so that more terms can follow.
class OpenProducts {
 public:
  OpenProducts(const Device& device, const Input<double>& a, const Input<double>& b)
      : memory_(device,
                Layout::contiguous({levels_for(a.size(2)), a.size(0), a.size(1), b.size(2)})) {
    int64_t end = a.size(2);
    for (int64_t level = 0, span = kChainLength; end > 0; ++level, span *= kChainGroup) {
      const int64_t terms = end % span;
      if (terms == 0) continue;
      end -= terms;
      const Output<double> node{&memory_(level), memory_.layout.subset(0b1110)};
      device.run(MatmulArgs<double>{a.narrow(2, end, terms), b.narrow(1, end, terms), node});
      sums_.levels[level] = node;
    }
  }

  OpenSums from_column(int64_t first) const {
    OpenSums sums = sums_;
    for (View<const double>& level : sums.levels) {
      if (level.data != nullptr) level = level.narrow(2, first, level.size(2) - first);
    }
    return sums;
  }

 private:
  static int64_t levels_for(int64_t terms) {
    int64_t levels = terms > 0 ? 1 : 0;
    for (int64_t span = kChainLength; span <= terms; span *= kChainGroup) ++levels;
    assert(levels <= OpenSums::kLevels);  // or else one matrix takes 8 TB
    return levels;
  }

  Scratch<double> memory_;
  OpenSums sums_;
};

void finish_block(const Device& device, const SubstituteBlock& block) {
  const int64_t rows = block.x.size(1);
  for_each(device, block.x.size(0) * block.strips(), rows * (rows + 32), block);
}

void substitute_forward(const Device& device, const Input<double>& a, const Output<double>& x,
                        bool unit_diagonal) {
  for (int64_t first = 0; first < x.size(1); first += kBlockRows) {
    const int64_t rows = lesser(kBlockRows, x.size(1) - first);
    const Input<double> factors = a.narrow(1, first, rows);
    const OpenProducts products(device, factors.narrow(2, 0, first), x.narrow(1, 0, first));
    finish_block(device, {factors.narrow(2, first, rows), x.narrow(1, first, rows),
                          products.from_column(0), unit_diagonal});
  }
}

// Each sum starts with the newest unknown, so no part of it can be taken ahead for a block.
void substitute_backward(const Device& device, const Input<double>& a, const Output<double>& x,
                         bool unit_diagonal) {
  const Scratch<double> products(device, Layout::contiguous({x.size(0), 1, x.size(2)}));
  for (int64_t row = x.size(1) - 1, known = 0; row >= 0; --row, ++known) {
    const Input<double> factors = a.narrow(1, row, 1);
    OpenSums sums;
    if (known > 0) {
      device.run(MatmulArgs<double>{factors.narrow(2, row + 1, known), x.narrow(1, row + 1, known),
                                    products});
      sums.levels[0] = products;
    }
    finish_block(device, {factors.narrow(2, row, 1), x.narrow(1, row, 1), sums, unit_diagonal});
  }
}

}  // namespace

void substitute(const Device& device, const Input<double>& a, const Output<double>& x, bool upper,
                bool unit_diagonal) {
  if (x.layout.count() == 0) return;
  if (x.size(1) <= kBlockRows || x.size(2) < SubstituteBlock::kStrip / 2) {
    return for_each(device, x.size(0) * x.size(2), x.size(1) * x.size(1),
                    Substitution{a, x, upper, unit_diagonal});
  }
  (upper ? substitute_backward : substitute_forward)(device, a, x, unit_diagonal);
}

void factor_cholesky(const Device& device, const Output<double>& u, int32_t* info) {
  const int64_t order = u.size(1);
  for (int64_t first = 0; first < order && u.size(0) > 0; first += kBlockRows) {
    const int64_t rows = lesser(kBlockRows, order - first);
    const Output<double> right = u.narrow(2, first, order - first);
    const Input<double> above = right.narrow(1, 0, first);
    const OpenProducts products(device, above.narrow(2, 0, rows).transpose(1, 2), above);
    const Output<double> band = right.narrow(1, first, rows);
    const Output<double> block = band.narrow(2, 0, rows);
    for_each(device, u.size(0), rows * rows * rows,
             CholeskyBlock{block, products.from_column(0), first, info});
    finish_block(device, {block.transpose(1, 2), band.narrow(2, rows, band.size(2) - rows),
                          products.from_column(rows), false});
  }
}

}  // namespace samebits::composite
