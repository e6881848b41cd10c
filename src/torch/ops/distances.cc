// Pairwise distances, and ops that rescale slices by their norms.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/triu_indices.h>

#include "spec/distances.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// Joins finish(first row, differences as [..., row of a, row of b, feature]) over a's rows.
template <class Finish>
Tensor over_differences(const Tensor& a, const Tensor& b, Finish finish) {
  decline_unless(a.dim() >= 2 && b.dim() >= 2 && a.size(-1) == b.size(-1), "rows of one length");
  const int64_t batch = c10::multiply_integers(
      at::infer_size_dimvector(a.sizes().slice(0, a.dim() - 2), b.sizes().slice(0, b.dim() - 2)));
  return in_parts(
      a.size(-2), batch * b.size(-2) * b.size(-1), -2, [&](int64_t first, int64_t count) {
        return finish(first, a.narrow(-2, first, count).unsqueeze(-2).sub(b.unsqueeze(-3)));
      });
}

// Whether one kernel may take the call, so that no differences are stored.
bool may_fuse(const Tensor& a, const Tensor& b, double p) {
  return a.is_cpu() && (p == 1 || p == 2) && a.dim() >= 2 && a.dim() == b.dim() &&
         a.size(-1) == b.size(-1) &&
         a.sizes().slice(0, a.dim() - 2) == b.sizes().slice(0, a.dim() - 2) && a.numel() > 0 &&
         b.numel() > 0;
}

Tensor as_matrices(const Tensor& x) { return x.contiguous().view({-1, x.size(-2), x.size(-1)}); }

// This and `fused_gradient` give nothing unless a kernel does take it.
Tensor fused_distances(const Tensor& a, const Tensor& b, double p, bool is_triangle) {
  if (!may_fuse(a, b, p)) return {};
  Sizes sizes(a.sizes());
  sizes.back() = b.size(-2);
  Tensor distances = allocate(a, is_triangle ? Sizes{a.size(0) * (a.size(0) - 1) / 2} : sizes);
  const bool is_done = with_real_type(a, [&]<class T>(T) {
    // The norm of one element is its magnitude.
    const bool euclidean = p == 2 && a.size(-1) > 1;
    return device().try_run(RowDistanceArgs<T>{in<T>(as_matrices(a)), in<T>(as_matrices(b)),
                                               euclidean, is_triangle, out<T>(distances).data});
  });
  return is_done ? distances : Tensor();
}

Tensor fused_gradient(const Tensor& gradient, const Tensor& a, const Tensor& b, double p,
                      const Tensor& distances) {
  if (!may_fuse(a, b, p) || distances.numel() != a.numel() / a.size(-1) * b.size(-2)) return {};
  Tensor d_a = allocate(a, a.sizes());
  const bool is_done = with_real_type(a, [&]<class T>(T) {
    return device().try_run(RowDistanceGradientArgs<T>{
        in<T>(as_matrices(a)), in<T>(as_matrices(b)), p == 2, in<T>(distances.contiguous()).data,
        in<T>(gradient.contiguous()).data, out<T>(d_a).data});
  });
  return is_done ? d_a : Tensor();
}

Tensor all_distances(const Tensor& a, const Tensor& b, double p) {
  decline_unless(p >= 0, "an order that is not negative");
  if (Tensor fused = fused_distances(a, b, p, /*is_triangle=*/false); fused.defined()) return fused;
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
  decline_unless(gradient.dim() >= 2 && gradient.sizes() == distances.sizes(),
                 "a gradient of the distances' shape");
  if (Tensor fused = fused_gradient(gradient, a, b, p, distances); fused.defined()) return fused;
  return over_differences(a, b, [&](int64_t first, const Tensor& differences) {
    const auto part = [&](const Tensor& tensor) {
      return tensor.narrow(-2, first, differences.size(-3)).unsqueeze(-1);
    };
    return distance_slopes(differences, part(distances), p).mul_(part(gradient)).sum(-2);
  });
}

// The positions above the diagonal in the flattened square of a matrix's rows.
Tensor upper_pairs(const Tensor& x) {
  decline_unless(x.dim() == 2, "a matrix");
  const Tensor pairs = at::triu_indices(x.size(0), x.size(0), 1, x.options().dtype(at::kLong));
  return pairs[1].add(pairs[0], x.size(0));
}

Tensor pair_gradient(const RealTensor& gradient, const RealTensor& x, double p,
                     const RealTensor& distances) {
  const Tensor pairs = upper_pairs(x);
  const auto symmetric = [&](const Tensor& values) {
    decline_unless(values.sizes() == pairs.sizes(), "one value for each pair");
    const Tensor upper = x.new_zeros({x.size(0), x.size(0)}).put_(pairs, values);
    return upper.add(upper.t());
  };
  return distance_gradient(symmetric(gradient), x, x, p, symmetric(distances));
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

Tensor limit_norms(const RealTensor& x, double p, int64_t dim, double limit) {
  decline_unless(x.dim() > 1 && p > 0 && limit >= 0,
                 "two dimensions, a positive order and a limit that is not negative");
  if (x.numel() == 0) return x.clone();
  const Tensor norms = slice_norms(x, wrap_dim(dim, x), p);
  return x.mul(x.new_full({}, limit).div(norms.add(1e-7)).where(norms.gt(limit), 1));
}

Results weight_from_direction(const RealTensor& direction, const RealTensor& length, int64_t dim) {
  const Tensor norms = slice_norms(direction, wrap_dim(dim, direction), 2);
  decline_unless(direction.dim() > 0 && length.numel() == norms.numel(),
                 "one length for each slice");
  return {direction.mul(length.reshape(norms.sizes()).div(norms)), norms.reshape(length.sizes())};
}

Results direction_gradient(const RealTensor& gradient, const RealTensor& direction,
                           const RealTensor& length, const RealTensor& saved_norms, int64_t dim) {
  check_gradient_shape(gradient, direction.sizes());
  const Sizes dims = other_dims(direction, wrap_dim(dim, direction));
  const Tensor along = gradient.mul(direction).unsqueeze(-1).sum(dims, true).squeeze(-1);
  const Tensor norms = saved_norms.reshape(along.sizes());
  const Tensor d_length = along.div(norms);
  const Tensor scale = length.reshape(along.sizes()).div(norms);
  return {gradient.addcmul(direction, d_length.div(norms), -1).mul_(scale),
          d_length.reshape(length.sizes())};
}

const OpModule kDistanceOps([](OpRegistry& registry) {
  registry.define_floating(
      "_cdist_forward(x1, x2, p; compute_mode)",
      [](const RealTensor& a, const RealTensor& b, double p) { return all_distances(a, b, p); });
  registry.define_floating(
      "_cdist_backward(grad_output|grad, x1, x2, p, cdist)",
      [](const RealTensor& gradient, const RealTensor& a, const RealTensor& b, double p,
         const RealTensor& distances) { return distance_gradient(gradient, a, b, p, distances); });
  registry.define_floating("_pdist_forward(self, p)", [](const RealTensor& x, double p) {
    decline_unless(x.dim() == 2, "a matrix");
    const Tensor fused = fused_distances(x, x, p, /*is_triangle=*/true);
    return fused.defined() ? fused : all_distances(x, x, p).take(upper_pairs(x));
  });
  registry.define_floating("_pdist_backward(grad_output|grad, self, p, pdist)", pair_gradient);
  registry.define_floating("renorm(self, p, dim, maxnorm)", limit_norms);
  registry.define("_weight_norm_interface(v, g, dim)", {.kernel = weight_from_direction,
                                                        .dtypes = DtypeSupport::floating,
                                                        .result_types = "v float32"});
  registry.define("_weight_norm_interface_backward(grad_w, saved_v, saved_g, saved_norms, dim)",
                  {.kernel = direction_gradient,
                   .dtypes = DtypeSupport::floating,
                   .result_types = "saved_v saved_g"});
});

}  // namespace
}  // namespace samebits::bridge
