// Evenly spaced values. They are computed in float64, and rounded once to the output's type.
#include <ATen/native/Resize.h>
#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/pointwise.h"

namespace samebits::bridge {
namespace {

Tensor write_range(const Call& call, const Tensor& values) {
  Tensor destination = call.destination();
  decline_unknown_type(destination.scalar_type());
  if (destination.numel() != values.numel()) at::native::resize_output(destination, values.sizes());
  convert(destination, values.view(destination.sizes()));
  return destination;
}

Tensor count_from_zero(const Call& call, int64_t count) {
  decline_unless_floating(call.destination());
  const Tensor numbers = allocate_as(call.destination(), {count}, at::kLong);
  return numbers.fill_(1).cumsum(0).sub_(1).to(at::kDouble);
}

Tensor stepped_range(const Call& call, std::optional<double> given_start, double end,
                     std::optional<double> given_step) {
  const double start = given_start.value_or(0);
  const double step = given_step.value_or(1);
  const double count = std::ceil((end - start) / step);
  decline_unless(
      std::isfinite(step) && count < 0x1p62 && (step > 0 ? end >= start : step < 0 && end <= start),
      "a finite step that leads from start to end");
  const Tensor numbers = count_from_zero(call, static_cast<int64_t>(count));
  return write_range(call, compute(Function::add_scaled, {start, numbers, step}));
}

Tensor evenly_spaced(const Call& call, double start, double end, int64_t steps) {
  decline_unless(steps >= 0, "a number of steps that is not negative");
  const Tensor weights =
      count_from_zero(call, steps).div(static_cast<double>(std::max<int64_t>(steps - 1, 1)));
  return compute(Function::lerp, {start, end, weights});
}

const OpModule kRangeOps([](OpRegistry& registry) {
  registry.define("arange.out arange.start_out(start?, end, step?)", stepped_range);
  registry.define("linspace.out(start, end, steps)",
                  [](const Call& call, double start, double end, int64_t steps) {
                    return write_range(call, evenly_spaced(call, start, end, steps));
                  });
  registry.define("logspace.out(start, end, steps, base)",
                  [](const Call& call, double start, double end, int64_t steps, double base) {
                    return write_range(
                        call,
                        compute(Function::pow, {base, evenly_spaced(call, start, end, steps)}));
                  });
});

}  // namespace
}  // namespace samebits::bridge
