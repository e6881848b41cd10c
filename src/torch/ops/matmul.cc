// Matrix and vector products.
#include "spec/matmul.h"

#include <ATen/ops/gelu.h>

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/tensors.h"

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

void run_product(const MatmulArgs& args) { device().run(args); }
void run_product(const Float64Matmul& body) {
  for_each(device(), body.out.layout.count(), body.a.size(2), body);
}

// alpha * a b + beta * addend
Tensor product(uint32_t dims, const Tensor& a, const Tensor& b, const Tensor& addend = {},
               double beta = 0, double alpha = 1) {
  return with_real_type(a, [&]<class T>(T) {
    std::conditional_t<std::is_same_v<T, float>, MatmulArgs, Float64Matmul> args{
        as_matrices(in<T>(a), dims | kColumn), as_matrices(in<T>(b), dims | kRow), {}};
    need(args.a.size(0) == args.b.size(0) && args.a.size(2) == args.b.size(1));
    Sizes sizes;
    if ((dims & kBatch) != 0) sizes.push_back(args.a.size(0));
    if ((dims & kRow) != 0) sizes.push_back(args.a.size(1));
    if ((dims & kColumn) != 0) sizes.push_back(args.b.size(2));
    need(!addend.defined() || is_expandable(addend, sizes));
    Tensor result = allocate(a, sizes);
    const View<T> written = out<T>(result);
    const Tensor bias = beta == 0 ? Tensor() : beta == 1 ? addend : addend.mul(beta);
    if (bias.defined()) {
      args.bias = as_matrices(
          View<const T>{in<T>(bias).data, layout_of(bias).broadcast_to(written.layout)}, dims);
    }
    args.out = as_matrices(written, dims);
    args.scale = static_cast<T>(alpha);
    run_product(args);
    return result;
  });
}

Kernel plain(uint32_t dims) {
  return [dims](const Call& call) -> Results {
    return {product(dims, call.floating(0), call.floating(1))};
  };
}

Kernel with_addend(uint32_t dims) {
  return [dims](const Call& call) -> Results {
    return {product(dims, call.floating(1), call.floating(2), call.floating(0), call.real(3),
                    call.real(4))};
  };
}

// One chain over (batch, k).
Results addbmm(const Call& call) {
  const Tensor& a = call.floating(1);
  const Tensor& b = call.floating(2);
  need(a.dim() == 3 && b.dim() == 3 && a.size(0) == b.size(0) && a.size(2) == b.size(1));
  return {product(kRow | kColumn, a.transpose(0, 1).flatten(1), b.flatten(0, 1), call.floating(0),
                  call.real(3), call.real(4))};
}

Results outer_product(const Call& call) {
  need(call.floating(1).dim() == 1 && call.floating(2).dim() == 1);
  need(!call.scalar(3).isBoolean() && !call.scalar(4).isBoolean());
  return {product(kRow | kColumn, call.floating(1).unsqueeze(1), call.floating(2).unsqueeze(0),
                  call.floating(0), call.real(3), call.real(4))};
}

Results activated_product(const Call& call) {
  const Tensor result = with_addend(kRow | kColumn)(call)[0];
  return {call.flag(5) ? at::gelu(result) : result.relu_()};
}

Results cross_product(const Call& call) {
  const Tensor& a = call.floating(0);
  const Tensor& b = call.floating(1);
  const int dim = wrap_dim(call.integer(2), a);
  need(a.dim() > 0 && a.dim() == b.dim() && a.size(dim) == 3 && b.size(dim) == 3);
  need_separate(call, a);
  need_separate(call, b);
  return {a.roll(-1, dim).mul(b.roll(1, dim)).sub_(a.roll(1, dim).mul(b.roll(-1, dim)))};
}

// One product for each group. The offsets end the groups along the dimension that a matrix has in
// place of a batch, and what lies beyond the last is zero.
Results grouped_product(const Call& call) {
  const Tensor& a = call.tensor(0);
  const Tensor& b = call.tensor(1);
  const at::ScalarType type = a.scalar_type();
  need(type == at::kFloat || type == at::kHalf || type == at::kBFloat16);
  need(b.scalar_type() == type && call.is_none(3) && call.dtype(4).value_or(type) == type);
  need((a.dim() == 2 || a.dim() == 3) && (b.dim() == 2 || b.dim() == 3));
  const bool cuts_a = a.dim() == 2;
  const bool cuts_b = b.dim() == 2;
  need((cuts_a && cuts_b) || a.size(-1) == b.size(-2));
  need(call.is_none(2) != (cuts_a || cuts_b));
  if (call.is_none(2)) return {a.bmm(b)};

  const Tensor ends = call.tensor(2).cpu().contiguous();
  need(ends.dim() == 1 && ends.scalar_type() == at::kInt);
  const int64_t groups = ends.size(0);
  need((cuts_a || a.size(0) == groups) && (cuts_b || b.size(0) == groups));
  const Tensor result = cuts_a && cuts_b ? a.new_zeros({groups, a.size(0), b.size(1)})
                                         : a.new_zeros({a.size(-2), b.size(-1)});
  for (int64_t group = 0, begin = 0; group < groups; ++group) {
    const int64_t end = ends.const_data_ptr<int32_t>()[group];
    const auto cut = [&](const Tensor& whole, int dim) { return whole.slice(dim, begin, end); };
    if (cuts_a && cuts_b) {
      result[group].copy_(cut(a, 1).mm(cut(b, 0)));
    } else if (cuts_a) {
      cut(result, 0).copy_(cut(a, 0).mm(b[group]));
    } else {
      cut(result, 1).copy_(a[group].mm(cut(b, 1)));
    }
    begin = end;
  }
  return {result};
}

}  // namespace

void add_matmul(Table& table) {
  table.define_floating("dot vdot", plain(0));
  table.define_floating("mm", plain(kRow | kColumn));
  table.define_floating("bmm", plain(kBatch | kRow | kColumn));
  table.define_floating("addmv", with_addend(kRow));
  table.define_floating("addmm", with_addend(kRow | kColumn));
  table.define_floating("baddbmm", with_addend(kBatch | kRow | kColumn));
  table.define_floating("addbmm", addbmm);
  table.define_any("_grouped_mm", grouped_product);
  table.define_floating("addr", outer_product);
  table.define_floating("_addmm_activation", activated_product);
  table.define_floating("linalg_cross", cross_product);
}

}  // namespace samebits::bridge
