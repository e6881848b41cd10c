// Pairwise distances, and ops that rescale slices by their norms.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/triu_indices.h>

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// Joins finish(first row, differences as [..., row of a, row of b, feature]) over a's rows.
template <class Finish>
Tensor over_differences(const Tensor& a, const Tensor& b, Finish finish) {
  need(a.dim() >= 2 && b.dim() >= 2 && a.size(-1) == b.size(-1));
  const int64_t batch = c10::multiply_integers(
      at::infer_size_dimvector(a.sizes().slice(0, a.dim() - 2), b.sizes().slice(0, b.dim() - 2)));
  return in_parts(
      a.size(-2), batch * b.size(-2) * b.size(-1), -2, [&](int64_t first, int64_t count) {
        return finish(first, a.narrow(-2, first, count).unsqueeze(-2).sub(b.unsqueeze(-3)));
      });
}

Tensor all_distances(const Tensor& a, const Tensor& b, double p) {
  need(p >= 0);
  return over_differences(a, b, [&](int64_t, const Tensor& differences) {
    return at::linalg_vector_norm(differences, differences.size(-1) == 0 ? 1 : p, -1);
  });
}

// The derivative of a distance by its differences, with 0 where there is none.
Tensor distance_slopes(const Tensor& differences, const Tensor& distances, double p) {
  if (p == 0) return differences.zero_();
  if (p == 1) return differences.sign();
  if (p == 2) return differences.div(distances).masked_fill_(distances.eq(0), 0);
  if (std::isinf(p)) return differences.sign().mul_(differences.abs().eq(distances));
  return differences.abs()
      .div_(distances)
      .pow_(p - 1)
      .mul_(differences.sign())
      .masked_fill_(differences.eq(0).logical_or_(distances.eq(0)), 0);
}

Tensor distance_gradient(const Tensor& gradient, const Tensor& a, const Tensor& b, double p,
                         const Tensor& distances) {
  need(gradient.dim() >= 2 && gradient.sizes() == distances.sizes());
  return over_differences(a, b, [&](int64_t first, const Tensor& differences) {
    const auto part = [&](const Tensor& tensor) {
      return tensor.narrow(-2, first, differences.size(-3)).unsqueeze(-1);
    };
    return distance_slopes(differences, part(distances), p).mul_(part(gradient)).sum(-2);
  });
}

// The positions above the diagonal in the flattened square of a matrix's rows.
Tensor upper_pairs(const Tensor& x) {
  need(x.dim() == 2);
  const Tensor pairs = at::triu_indices(x.size(0), x.size(0), 1, x.options().dtype(at::kLong));
  return pairs[1].add(pairs[0], x.size(0));
}

Results pair_gradient(const Call& call) {
  const Tensor& x = call.floating(1);
  const Tensor pairs = upper_pairs(x);
  const auto symmetric = [&](const Tensor& values) {
    need(values.sizes() == pairs.sizes());
    const Tensor upper = x.new_zeros({x.size(0), x.size(0)}).put_(pairs, values);
    return upper.add(upper.t());
  };
  return {distance_gradient(symmetric(call.floating(0)), x, x, call.real(2),
                            symmetric(call.floating(3)))};
}

// Sums over these give one value for each slice along `dim`. The tensor gets a last dimension of
// size 1 first, so that the list is never empty.
Sizes other_dims(const Tensor& x, int dim) {
  Sizes dims;
  for (int d = 0; d <= x.dim(); ++d) {
    if (d != dim) dims.push_back(d);
  }
  return dims;
}

Tensor slice_norms(const Tensor& x, int dim, double p) {
  return at::linalg_vector_norm(x.unsqueeze(-1), p, other_dims(x, dim), true).squeeze(-1);
}

Results limit_norms(const Call& call) {
  const Tensor& x = call.floating(0);
  const double limit = call.real(3);
  need(x.dim() > 1 && call.real(1) > 0 && limit >= 0);
  if (x.numel() == 0) return {x.clone()};
  const Tensor norms = slice_norms(x, wrap_dim(call.integer(2), x), call.real(1));
  return {x.mul(x.new_full({}, limit).div(norms.add(1e-7)).where(norms.gt(limit), 1))};
}

Results weight_from_direction(const Call& call) {
  const Tensor& direction = call.floating(0);
  const Tensor norms = slice_norms(direction, wrap_dim(call.integer(2), direction), 2);
  need(direction.dim() > 0 && call.floating(1).numel() == norms.numel());
  return {direction.mul(call.floating(1).reshape(norms.sizes()).div(norms)),
          norms.reshape(call.floating(1).sizes())};
}

Results direction_gradient(const Call& call) {
  const Tensor& gradient = call.floating(0);
  const Tensor& direction = call.floating(1);
  need(gradient.sizes() == direction.sizes());
  const Sizes dims = other_dims(direction, wrap_dim(call.integer(4), direction));
  const Tensor along = gradient.mul(direction).unsqueeze(-1).sum(dims, true).squeeze(-1);
  const Tensor norms = call.floating(3).reshape(along.sizes());
  const Tensor d_length = along.div(norms);
  const Tensor scale = call.floating(2).reshape(along.sizes()).div(norms);
  return {gradient.addcmul(direction, d_length.div(norms), -1).mul_(scale),
          d_length.reshape(call.floating(2).sizes())};
}

}  // namespace

void add_distances(Table& table) {
  table.define_floating("_cdist_forward", [](const Call& call) -> Results {
    return {all_distances(call.floating(0), call.floating(1), call.real(2))};
  });
  table.define_floating("_cdist_backward", [](const Call& call) -> Results {
    return {distance_gradient(call.floating(0), call.floating(1), call.floating(2), call.real(3),
                              call.floating(4))};
  });
  table.define_floating("_pdist_forward", [](const Call& call) -> Results {
    const Tensor& x = call.floating(0);
    return {all_distances(x, x, call.real(1)).take(upper_pairs(x))};
  });
  table.define_floating("_pdist_backward", pair_gradient);
  table.define_floating("renorm", limit_norms);
  table.define("_weight_norm_interface", {.kernel = weight_from_direction,
                                          .takes = Takes::floating,
                                          .result_types = {0, kKeepsFloat32}});
  table.define("_weight_norm_interface_backward",
               {.kernel = direction_gradient, .takes = Takes::floating, .result_types = {1, 2}});
}

}  // namespace samebits::bridge
