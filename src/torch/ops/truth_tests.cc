// Ops that ask whether values are zero, or special. PyTorch's own comparisons with zero would vary
// with flush-to-zero.
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/pointwise.h"

namespace samebits::bridge {
namespace {

Tensor truth(const Tensor& x) { return x.to(at::kBool); }

// A logical op may write its truth values to a tensor of any type.
Tensor for_destination(const Call& call, const Tensor& result) {
  return call.destination().defined() ? result.to(call.destination().dtype()) : result;
}

Kernel logical(Tensor (Tensor::*combine)(const Tensor&) const) {
  return [=](const Call& call, const Tensor& a, const Tensor& b) {
    return for_destination(call, (truth(a).*combine)(truth(b)));
  };
}

Kernel equals(double value) {
  return [=](const Tensor& x) {
    return pointwise(Function::equal, Promotion::predicate, {x, value});
  };
}

Tensor is_nonzero_float(const Tensor& x) {
  decline_unless_floating(x);
  return x.ne(0);
}

template <class Reduce>
void define_quantifier(OpRegistry& registry, const std::string& name, Reduce reduce) {
  registry.define(name + "(self)", [=](const Tensor& x) { return reduce(is_nonzero_float(x)); });
  registry.define(name + ".dim(self, dim, keepdim)",
                  [=](const Tensor& x, int64_t dim, bool keepdim) {
                    return reduce(is_nonzero_float(x), dim, keepdim);
                  });
  registry.define(name + ".dims(self, dim, keepdim)", [=](const Tensor& x,
                                                          const std::optional<Sizes>& dims,
                                                          bool keepdim) {
    return reduce(is_nonzero_float(x),
                  dims.has_value() ? at::IntArrayRef(*dims) : at::OptionalIntArrayRef(), keepdim);
  });
}

const OpModule kTruthTestOps([](OpRegistry& registry) {
  registry.define("logical_not(self)", [](const Call& call, const Tensor& x) {
    return for_destination(call, truth(x).logical_not());
  });
  registry.define("logical_and(self, other)", logical(&Tensor::logical_and));
  registry.define("logical_or(self, other)", logical(&Tensor::logical_or));
  registry.define("logical_xor(self, other)", logical(&Tensor::logical_xor));
  registry.define("nonzero(self)", [](const Tensor& x) { return truth(x).nonzero(); });
  registry.define("nonzero_static(self, size, fill_value)",
                  [](const Tensor& x, int64_t size, int64_t fill_value) {
                    return truth(x).nonzero_static(size, fill_value);
                  });
  registry.define("isnan(self)", [](const Tensor& x) { return x.ne(x); });
  registry.define("signbit(self)", [](const Tensor& x) {
    return pointwise(Function::sign_bit, Promotion::predicate, {x});
  });
  registry.define("isposinf(self)", equals(HUGE_VAL));
  registry.define("isneginf(self)", equals(-HUGE_VAL));
  define_quantifier(registry, "any",
                    [](const Tensor& x, auto... along) { return x.any(along...); });
  define_quantifier(registry, "all",
                    [](const Tensor& x, auto... along) { return x.all(along...); });
  registry.define("count_nonzero.dim_IntList(self, dim)", [](const Tensor& x, const Sizes& dims) {
    return is_nonzero_float(x).count_nonzero(dims);
  });
  registry.define("count_nonzero(self, dim)", [](const Tensor& x, std::optional<int64_t> dim) {
    return is_nonzero_float(x).count_nonzero(dim);
  });
  registry.define("equal(self, other)", [](const Tensor& a, const Tensor& b) {
    return a.sizes() == b.sizes() ? a.eq(b).all()
                                  : a.new_zeros({}, at::dtype(at::kBool).device(at::kCPU));
  });
});

}  // namespace
}  // namespace samebits::bridge
