// Ops in which PyTorch's own route depends on the strides or the device.
#include <ATen/ops/dot.h>

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// Where nothing is left over, PyTorch takes a dot product of contiguous tensors, and a sum of
// products of others.
Results contract_fully(const Call& call) {
  const Tensor& a = call.tensor(0);
  const Tensor& b = call.tensor(1);
  need(a.is_floating_point() && call.form() == Form::functional);
  const auto leftover = [&](int i) {
    const Tensor& x = call.tensor(i);
    Sizes sizes(x.sizes());
    for (const int64_t dim : call.integers(2 + i)) sizes[wrap_dim(dim, x)] = -1;
    Sizes order;
    for (const int64_t dim : call.integers(2 + i)) order.push_back(wrap_dim(dim, x));
    for (int64_t dim = 0; dim < x.dim(); ++dim) {
      need(sizes[dim] == -1 || sizes[dim] == 1);
      if (sizes[dim] == 1) order.push_back(dim);
    }
    need(std::ssize(order) == x.dim());
    return order;
  };
  const int64_t shared = std::ssize(call.integers(2));
  need(shared > 0 && std::ssize(call.integers(3)) == shared && a.dim() >= shared &&
       b.dim() >= shared);
  const Tensor left = a.permute(leftover(0));
  const Tensor right = b.permute(leftover(1));
  need(left.sizes().slice(0, shared) == right.sizes().slice(0, shared));
  return {
      at::dot(left.flatten(), right.flatten()).reshape(Sizes(a.dim() + b.dim() - 2 * shared, 1))};
}

// PyTorch adds the bias inside the product for a contiguous input, and after it for others. That is
// the same in float32, but one more rounding in 16 bits.
Results linear_in_one_rounding(const Call& call) {
  const Tensor& x = call.tensor(0);
  const Tensor& weight = call.tensor(1);
  need(x.dim() > 0 && weight.dim() > 0 && weight.dim() <= 2 && x.size(-1) == weight.size(-1));
  if (call.is_none(2)) return {x.matmul(weight.t())};
  const Tensor& bias = call.tensor(2);
  if (weight.dim() == 1 || (bias.dim() > 1 && x.dim() != 2))
    return {x.matmul(weight.t()).add(bias)};
  Sizes sizes(x.sizes().slice(0, x.dim() - 1));
  const Tensor rows = x.dim() == 2 ? x : x.reshape({c10::multiply_integers(sizes), x.size(-1)});
  sizes.push_back(weight.size(0));
  return {bias.addmm(rows, weight.t()).view(sizes)};
}

// PyTorch fills a tensor in the order of its memory.
Results draw_in_logical_order(const Call& call) {
  need(!call.tensor(0).is_contiguous());
  call.updatable_self();
  Tensor values = call.tensor(0).new_empty(call.tensor(0).sizes());
  const std::optional<at::Generator> generator = call.generator(call.size() - 1);
  if (call.size() == 2) return {values.random_(generator)};
  if (call.size() == 3) return {values.random_(call.integer(1), generator)};
  const auto end = call.is_none(2) ? std::nullopt : std::optional(call.integer(2));
  return {values.random_(call.integer(1), end, generator)};
}

bool fills_cpu_in_order(const Call& call) {
  return call.tensor(0).is_cpu() && call.tensor(0).is_contiguous();
}

// These are Python functions of other ops. They take the same ones on every device, unless they
// accumulate in a wider type.
template <int kAccumulator>
bool accumulates_in_own_type(const Call& call) {
  return call.size() > kAccumulator && !is_16_bit(call.tensor(0).scalar_type()) &&
         call.dtype(kAccumulator) == call.tensor(0).scalar_type();
}

}  // namespace

void add_layout_choices(Table& table) {
  table.define("linear",
               {.kernel = linear_in_one_rounding, .takes = Takes::only_16_bit, .rewrites = true});
  table.rewrite("tensordot", contract_fully);
  table.define(
      "random_ random_.to random_.from",
      {.kernel = draw_in_logical_order, .takes = Takes::any, .is_exact = fills_cpu_in_order});
  table.define("torch_nn::_linear_cross_entropy_batch_chunked",
               Definition{.is_exact = accumulates_in_own_type<10>});
  table.define("torch_nn::_linear_cross_entropy_batch_chunked_no_reduction",
               Definition{.is_exact = accumulates_in_own_type<8>});
}

}  // namespace samebits::bridge
