// Matrix multiplication: mm and its kin.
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
  decline_unless(view.layout.rank == __builtin_popcount(dims), "operands of the op's rank");
  View<T> matrices{view.data, {}};
  for (int d = 0, next = 0; d < 3; ++d) {
    matrices.layout.push((dims >> d & 1) != 0 ? view.layout[next++] : Layout::Dim{1, 0});
  }
  return matrices;
}

// alpha * a b + beta * addend
Tensor product(uint32_t dims, const Tensor& a, const Tensor& b, const Tensor& addend = {},
               double beta = 0, double alpha = 1) {
  decline_type_unless(infinity_bits(a.scalar_type()) != 0, a.scalar_type());
  decline_unless(b.dtype() == a.dtype() && (!addend.defined() || addend.dtype() == a.dtype()),
                 "tensors of one type");
  if (is_16_bit(a.scalar_type()) && beta != 0 && beta != 1) {
    // The scaled addend must not be rounded to 16 bits.
    return product(dims, widened(a), widened(b), widened(addend), beta, alpha).to(a.scalar_type());
  }
  return with_floating_type(a, [&]<class S>(S) {
    MatmulArgs<S> args{
        as_matrices(in<S>(a), dims | kColumn), as_matrices(in<S>(b), dims | kRow), {}};
    decline_unless(args.a.size(0) == args.b.size(0) && args.a.size(2) == args.b.size(1),
                   "matching batch and inner sizes");
    Sizes sizes;
    if ((dims & kBatch) != 0) sizes.push_back(args.a.size(0));
    if ((dims & kRow) != 0) sizes.push_back(args.a.size(1));
    if ((dims & kColumn) != 0) sizes.push_back(args.b.size(2));
    decline_unless(!addend.defined() || is_expandable(addend, sizes),
                   "an addend that broadcasts to the result");
    Tensor result = allocate(a, sizes);
    const View<S> written = out<S>(result);
    const Tensor bias = beta == 0 ? Tensor() : beta == 1 ? addend : addend.mul(beta);
    if (bias.defined()) {
      args.bias = as_matrices(
          View<const S>{in<S>(bias).data, layout_of(bias).broadcast_to(written.layout)}, dims);
    }
    args.out = as_matrices(written, dims);
    args.scale = static_cast<Compute<S>>(alpha);
    device().run(args);
    return result;
  });
}

Kernel plain(uint32_t dims) {
  return [dims](const Tensor& a, const Tensor& b) { return product(dims, a, b); };
}

// For alpha * a b + beta * addend.
struct AddedProduct {
  using Fields = FieldTypes<Tensor, Tensor, Tensor, double, double>;
  const Tensor& addend;
  const Tensor& a;
  const Tensor& b;
  double beta;
  double alpha;

  Tensor of(uint32_t dims) const { return product(dims, a, b, addend, beta, alpha); }
};

Kernel with_addend(uint32_t dims) {
  return [dims](const AddedProduct& given) { return given.of(dims); };
}

// One chain over (batch, k).
Tensor addbmm(const AddedProduct& given) {
  const auto& [addend, a, b, beta, alpha] = given;
  decline_unless(a.dim() == 3 && b.dim() == 3 && a.size(0) == b.size(0) && a.size(2) == b.size(1),
                 "batches of matrices whose sizes match");
  return product(kRow | kColumn, a.transpose(0, 1).flatten(1), b.flatten(0, 1), addend, beta,
                 alpha);
}

Tensor outer_product(const Call& call, const RealTensor& addend, const RealTensor& a,
                     const RealTensor& b, const at::Scalar& beta, const at::Scalar& alpha) {
  decline_unless(a.dim() == 1 && b.dim() == 1, "two vectors");
  decline_unless(!beta.isBoolean() && !alpha.isBoolean(), "factors that are not bool");
  return product(kRow | kColumn, a.unsqueeze(1), b.unsqueeze(0), addend, checked_real(call, beta),
                 checked_real(call, alpha));
}

Tensor activated_product(const AddedProduct& given, bool use_gelu) {
  const Tensor result = given.of(kRow | kColumn);
  return use_gelu ? at::gelu(result) : result.relu_();
}

Tensor cross_product(const Call& call, const RealTensor& a, const RealTensor& b,
                     int64_t given_dim) {
  const int dim = wrap_dim(given_dim, a);
  decline_unless(a.dim() > 0 && a.dim() == b.dim() && a.size(dim) == 3 && b.size(dim) == 3,
                 "vectors of length 3");
  decline_if_overlapping(call, a);
  decline_if_overlapping(call, b);
  return a.roll(-1, dim).mul(b.roll(1, dim)).sub_(a.roll(1, dim).mul(b.roll(-1, dim)));
}

// One product for each group. The offsets end the groups along the dimension that a matrix has in
// place of a batch, and what lies beyond the last is zero.
Results grouped_product(const Tensor& a, const Tensor& b, const OptionalTensor& offsets,
                        const OptionalTensor& bias, OptionalDtype out_dtype) {
  const at::ScalarType type = a.scalar_type();
  decline_type_unless(type == at::kFloat || is_16_bit(type), type);
  decline_unless(b.scalar_type() == type && out_dtype.value_or(type) == type,
                 "operands and a result of one type");
  decline_unless(!bias.defined(), "no bias");
  decline_unless((a.dim() == 2 || a.dim() == 3) && (b.dim() == 2 || b.dim() == 3),
                 "matrices, or batches of them");
  const bool cuts_a = a.dim() == 2;
  const bool cuts_b = b.dim() == 2;
  decline_unless((cuts_a && cuts_b) || a.size(-1) == b.size(-2), "matching inner sizes");
  decline_unless(offsets.defined() == (cuts_a || cuts_b),
                 "offsets just where an operand has no batch");
  if (!offsets.defined()) return {a.bmm(b)};

  const Tensor ends = offsets.cpu().contiguous();
  decline_unless(ends.dim() == 1 && ends.scalar_type() == at::kInt, "a vector of int32 offsets");
  const int64_t groups = ends.size(0);
  decline_unless((cuts_a || a.size(0) == groups) && (cuts_b || b.size(0) == groups),
                 "one matrix for each group");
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

const OpModule kMatmulOps([](OpRegistry& registry) {
  registry.define("dot vdot(self, tensor|other)", plain(0));
  registry.define("mm(self, mat2)", plain(kRow | kColumn));
  registry.define("bmm(self, mat2)", plain(kBatch | kRow | kColumn));
  registry.define("addmv(self, mat, vec, beta, alpha)", with_addend(kRow));
  registry.define("addmm(self, mat1, mat2, beta, alpha)", with_addend(kRow | kColumn));
  registry.define("baddbmm(self, batch1, batch2, beta, alpha)",
                  with_addend(kBatch | kRow | kColumn));
  registry.define("addbmm(self, batch1, batch2, beta, alpha)", addbmm);
  registry.define("_grouped_mm(self, mat2, offs, bias, out_dtype)", grouped_product);
  registry.define_floating("addr(self, vec1, vec2, beta, alpha)", outer_product);
  registry.define_floating("_addmm_activation(self, mat1, mat2, beta, alpha, use_gelu)",
                           activated_product);
  registry.define_floating("linalg_cross(self, other, dim)", cross_product);
});

}  // namespace
}  // namespace samebits::bridge
