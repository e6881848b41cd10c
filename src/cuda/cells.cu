// One thread computes all of a hidden unit's gates.
#include "cuda/indexing.h"
#include "cuda/kernels.h"
#include "spec/cells.h"

namespace samebits::cuda {
namespace {

struct CellUnit {
  CellArgs args;
  Divider units;

  SAMEBITS_DEVICE void operator()(int64_t row) const {
    const int64_t unit = units.take(row);
    spec::cell_unit(args, row, unit);
  }
};

}  // namespace

void run(const Queue& queue, const CellArgs& args) {
  launch_each(queue, "a recurrent cell", args.rows * args.units,
              CellUnit{args, Divider(args.units)});
}

}  // namespace samebits::cuda
