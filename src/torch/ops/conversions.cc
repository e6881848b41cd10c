// Copies that convert between types.
#include "torch/support/op_registry.h"
#include "torch/support/overlap.h"
#include "torch/support/pointwise.h"

namespace samebits::bridge {
namespace {

bool only_moves(const Tensor& to, const Tensor& from) {
  return to.dtype() == from.dtype() || (at::isIntegralType(to.scalar_type(), true) &&
                                        at::isIntegralType(from.scalar_type(), true));
}

bool copies_exactly(const Call& call, const Tensor& to, const Tensor& from) {
  return only_moves(to, from) &&
         (call.form() != Form::in_place || overlap_of(to, from) != Overlap::unnoticed);
}

Tensor copy_values(const Call& call, const Tensor& self, const Tensor& from, bool non_blocking) {
  Tensor to = call.updatable_self();
  // The source overlapped the destination, and has been copied since.
  if (only_moves(self, from)) return to.copy_(from, non_blocking);
  convert(to, from, non_blocking);
  return to;
}

bool conjugates_nothing(const Call& call, const Tensor& x) {
  const Tensor destination = call.destination();
  return !x.is_complex() && (!destination.defined() || destination.dtype() == x.dtype());
}

const OpModule kConversionOps([](OpRegistry& registry) {
  registry.define("copy_(self, src, non_blocking)",
                  {.kernel = copy_values, .is_exact = copies_exactly});
  registry.define("conj_physical(self)", {.is_exact = conjugates_nothing});
});

}  // namespace
}  // namespace samebits::bridge
