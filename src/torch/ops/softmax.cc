// Softmax, its logarithm, and their gradients.
#include "spec/softmax.h"
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

Tensor softmax_along(int64_t dim, bool logarithm, const Tensor& x, const Tensor& gradient) {
  const int along = wrap_dim(dim, x);
  const auto as_rows = [&](const Tensor& tensor) {
    const bool last = along >= tensor.dim() - 1;
    return contiguous_if_defined(last || !tensor.defined() ? tensor : tensor.transpose(along, -1));
  };
  const Tensor rows = as_rows(x);
  const Tensor gradient_rows = gradient.defined() ? as_rows(gradient) : gradient;
  const Tensor result = allocate(rows, rows.sizes());
  const int64_t length = x.dim() == 0 ? 1 : x.size(along);
  if (x.numel() > 0) {
    with_real_type(x, [&]<class T>(T) {
      device().run(SoftmaxArgs<T>{logarithm, x.numel() / length, length, in<T>(rows).data,
                                  in<T>(gradient_rows).data, out<T>(result).data});
    });
  }
  return as_rows(result);
}

// A float16 input may ask for a float32 result, and then gets a float16 gradient from it.
void define_softmax(OpRegistry& registry, const std::string& name, bool logarithm) {
  registry.define(
      name + "(self, dim, half_to_float)", [=](const Tensor& x, int64_t dim, bool half_to_float) {
        decline_type_unless(!half_to_float || x.scalar_type() == at::kHalf, x.scalar_type());
        const Tensor result = softmax_along(dim, logarithm, widened(x), {});
        return half_to_float ? result : result.to(x.scalar_type());
      });
  registry.define(
      name + "_backward_data(grad_output, output, dim, input_dtype)",
      [=](const Tensor& gradient, const Tensor& y, int64_t dim, at::ScalarType type) {
        check_gradient_shape(gradient, y.sizes());
        decline_unless_type(gradient, y.scalar_type());
        decline_type_unless(
            type == y.scalar_type() || (type == at::kHalf && y.scalar_type() == at::kFloat), type);
        return softmax_along(dim, logarithm, widened(y), widened(gradient)).to(type);
      });
}

const OpModule kSoftmaxOps([](OpRegistry& registry) {
  define_softmax(registry, "_softmax", /*logarithm=*/false);
  define_softmax(registry, "_log_softmax", /*logarithm=*/true);
});

}  // namespace
}  // namespace samebits::bridge
