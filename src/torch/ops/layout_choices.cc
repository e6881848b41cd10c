// Ops in which PyTorch's own route depends on the strides or the device.
#include <ATen/ops/dot.h>

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// Where nothing is left over, PyTorch takes a dot product of contiguous tensors, and a sum of
// products of others.
Results contract_fully(const Call& call, const Tensor& a, const Tensor& b, const Sizes& a_dims,
                       const Sizes& b_dims) {
  decline_type_unless(a.is_floating_point() || a.is_complex(), a.scalar_type());
  decline_unless(call.form() == Form::functional, "the functional form");
  const auto leftover = [](const Tensor& x, const Sizes& dims) {
    Sizes sizes(x.sizes());
    for (const int64_t dim : dims) sizes[wrap_dim(dim, x)] = -1;
    Sizes order;
    for (const int64_t dim : dims) order.push_back(wrap_dim(dim, x));
    for (int64_t dim = 0; dim < x.dim(); ++dim) {
      decline_unless(sizes[dim] == -1 || sizes[dim] == 1, "nothing left over");
      if (sizes[dim] == 1) order.push_back(dim);
    }
    decline_unless(std::ssize(order) == x.dim(), "distinct dimensions");
    return order;
  };
  const int64_t shared = std::ssize(a_dims);
  decline_unless(
      shared > 0 && std::ssize(b_dims) == shared && a.dim() >= shared && b.dim() >= shared,
      "as many dimensions on both sides");
  const Tensor left = a.permute(leftover(a, a_dims));
  const Tensor right = b.permute(leftover(b, b_dims));
  decline_unless(left.sizes().slice(0, shared) == right.sizes().slice(0, shared),
                 "the same sizes on both sides");
  return {
      at::dot(left.flatten(), right.flatten()).reshape(Sizes(a.dim() + b.dim() - 2 * shared, 1))};
}

// PyTorch adds the bias inside the product for a contiguous input, and after it for others. That is
// the same in float32, but one more rounding in 16 bits.
Results linear_in_one_rounding(const Tensor& x, const Tensor& weight, const OptionalTensor& bias) {
  decline_unless(
      x.dim() > 0 && weight.dim() > 0 && weight.dim() <= 2 && x.size(-1) == weight.size(-1),
      "a weight that fits the input");
  if (!bias.defined()) return {x.matmul(weight.t())};
  if (weight.dim() == 1 || (bias.dim() > 1 && x.dim() != 2))
    return {x.matmul(weight.t()).add(bias)};
  Sizes sizes(x.sizes().slice(0, x.dim() - 1));
  const Tensor rows = x.dim() == 2 ? x : x.reshape({c10::multiply_integers(sizes), x.size(-1)});
  sizes.push_back(weight.size(0));
  return {bias.addmm(rows, weight.t()).view(sizes)};
}

// PyTorch fills a tensor in the order of its memory.
Tensor draw_in_logical_order(const Tensor& self, std::optional<int64_t> from,
                             std::optional<int64_t> to, const OptionalGenerator& generator) {
  decline_unless(!self.is_contiguous(), "a tensor that is not contiguous");
  decline_if_expanded(self);
  Tensor values = self.new_empty(self.sizes());
  if (from.has_value()) return values.random_(*from, to, generator);
  return to.has_value() ? values.random_(*to, generator) : values.random_(generator);
}

bool fills_cpu_in_order(const Tensor& self) { return self.is_cpu() && self.is_contiguous(); }

// These are Python functions of other ops. They take the same ones on every device, unless they
// accumulate in a wider type.
bool accumulates_in_own_type(const Tensor& input, OptionalDtype accumulator) {
  return !is_16_bit(input.scalar_type()) && accumulator == input.scalar_type();
}

const OpModule kLayoutChoiceOps([](OpRegistry& registry) {
  registry.define(
      "linear(input, weight, bias)",
      {.kernel = linear_in_one_rounding, .dtypes = DtypeSupport::only_16_bit, .rewrites = true});
  registry.rewrite("tensordot(self, other, dims_self, dims_other)", contract_fully);
  registry.define("random_ random_.to random_.from(self, from?, to?, generator)",
                  {.kernel = draw_in_logical_order, .is_exact = fills_cpu_in_order});
  registry.define(
      "torch_nn::_linear_cross_entropy_batch_chunked "
      "torch_nn::_linear_cross_entropy_batch_chunked_no_reduction(input, acc_dtype?; ...)",
      {.is_exact = accumulates_in_own_type});
});

}  // namespace
}  // namespace samebits::bridge
