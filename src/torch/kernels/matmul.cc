// Matrix and vector products.
#include "spec/matmul.h"

#include "torch/table.h"
#include "torch/tensors.h"

namespace samebits::bridge {
namespace {

// Which of a product's [batch, row, column] dimensions its result has.
enum Dims : uint32_t { kBatch = 1, kRow = 2, kColumn = 4 };

// Puts a tensor's dimensions at the set bits of `dims`, with size 1 at the others.
template <class T>
View<T> as_matrices(const View<T>& view, uint32_t dims) {
  need(view.layout.rank == __builtin_popcount(dims));
  View<T> matrices{view.data, {}};
  for (int d = 0, next = 0; d < 3; ++d) {
    matrices.layout.push((dims >> d & 1) != 0 ? view.layout[next++] : Layout::Dim{1, 0});
  }
  return matrices;
}

// alpha * a b + beta * addend
Tensor product(uint32_t dims, const Tensor& a, const Tensor& b, const Tensor& addend = {},
               double beta = 0, double alpha = 1) {
  MatmulArgs args{as_matrices(in(a), dims | kColumn), as_matrices(in(b), dims | kRow), {}};
  need(args.a.size(0) == args.b.size(0) && args.a.size(2) == args.b.size(1));
  Sizes sizes;
  if ((dims & kBatch) != 0) sizes.push_back(args.a.size(0));
  if ((dims & kRow) != 0) sizes.push_back(args.a.size(1));
  if ((dims & kColumn) != 0) sizes.push_back(args.b.size(2));
  need(!addend.defined() || is_expandable(addend, sizes));
  Tensor result = allocate(a, sizes);
  const Output written = out(result);
  const Tensor bias = beta == 0 ? Tensor() : beta == 1 ? addend : addend.mul(beta);
  if (bias.defined()) {
    args.bias =
        as_matrices(Input{in(bias).data, layout_of(bias).broadcast_to(written.layout)}, dims);
  }
  args.out = as_matrices(written, dims);
  args.scale = static_cast<float>(alpha);
  device().run(args);
  return result;
}

Kernel plain(uint32_t dims) {
  return [dims](const Call& call) -> Results {
    return {product(dims, call.floats(0), call.floats(1))};
  };
}

Kernel with_addend(uint32_t dims) {
  return [dims](const Call& call) -> Results {
    return {
        product(dims, call.floats(1), call.floats(2), call.floats(0), call.real(3), call.real(4))};
  };
}

// One chain over (batch, k).
Results addbmm(const Call& call) {
  const Tensor& a = call.floats(1);
  const Tensor& b = call.floats(2);
  need(a.dim() == 3 && b.dim() == 3 && a.size(0) == b.size(0) && a.size(2) == b.size(1));
  return {product(kRow | kColumn, a.transpose(0, 1).flatten(1), b.flatten(0, 1), call.floats(0),
                  call.real(3), call.real(4))};
}

}  // namespace

void add_matmul(Table& table) {
  table.define("dot vdot", plain(0));
  table.define("mm", plain(kRow | kColumn));
  table.define("bmm", plain(kBatch | kRow | kColumn));
  table.define("addmv", with_addend(kRow));
  table.define("addmm", with_addend(kRow | kColumn));
  table.define("baddbmm", with_addend(kBatch | kRow | kColumn));
  table.define("addbmm", addbmm);
}

}  // namespace samebits::bridge
