// Softmax, its logarithm, and their gradients.
#include "composite/softmax.h"

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

Tensor softmax_along(int64_t dim, bool logarithm, const Tensor& given,
                     const Tensor& given_gradient) {
  const int along = wrap_dim(dim, given);
  const Tensor x = checked_floating(given).contiguous();
  const Tensor gradient = contiguous_if_defined(given_gradient);
  Tensor result = allocate(x, x.sizes());
  if (x.numel() == 0) return result;
  const int64_t length = x.dim() == 0 ? 1 : x.size(along);
  const int64_t columns = x.dim() == 0 ? 1 : c10::multiply_integers(x.sizes().slice(along + 1));
  with_floating_type(x, [&]<class S>(S) {
    composite::softmax<S>(device(),
                          {logarithm, x.numel() / (length * columns), length, in<S>(x).data,
                           in<S>(gradient).data, out<S>(result).data},
                          columns);
  });
  return result;
}

// A float16 input may ask for a float32 result, and then gets a float16 gradient from it.
void define_softmax(OpRegistry& registry, const std::string& name, bool logarithm) {
  registry.define(
      name + "(self, dim, half_to_float)", [=](const Tensor& x, int64_t dim, bool half_to_float) {
        decline_type_unless(!half_to_float || x.scalar_type() == at::kHalf, x.scalar_type());
        return softmax_along(dim, logarithm, half_to_float ? widened(x) : x, {});
      });
  registry.define(
      name + "_backward_data(grad_output, output, dim, input_dtype)",
      [=](const Tensor& gradient, const Tensor& y, int64_t dim, at::ScalarType type) {
        check_gradient_shape(gradient, y.sizes());
        decline_unless_type(gradient, y.scalar_type());
        decline_type_unless(
            type == y.scalar_type() || (type == at::kHalf && y.scalar_type() == at::kFloat), type);
        return softmax_along(dim, logarithm, y, gradient).to(type);
      });
}

const OpModule kSoftmaxOps([](OpRegistry& registry) {
  define_softmax(registry, "_softmax", /*logarithm=*/false);
  define_softmax(registry, "_log_softmax", /*logarithm=*/true);
});

}  // namespace
}  // namespace samebits::bridge
