// Evenly spaced values. They are computed in float64, and rounded once to the output's type.
#include <ATen/native/Resize.h>

#include "spec/ranges.h"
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

// In float32 or float64. The 16-bit types are reached through float32 in any case.
Tensor spaced_values(const Call& call, at::ScalarType type, int64_t count,
                     EvenlySpaced<double> range) {
  decline_unless_floating(call.destination());
  Tensor values = allocate_as(call.destination(), {count}, compute_type(type));
  with_real_type(values, [&]<class T>(T) {
    for_each(
        device(), count, 2,
        EvenlySpaced<T>{range.start, range.step, range.end, range.intervals, out<T>(values).data});
  });
  return values;
}

Tensor stepped_range(const Call& call, std::optional<double> given_start, double end,
                     std::optional<double> given_step) {
  const double start = given_start.value_or(0);
  const double step = given_step.value_or(1);
  const double count = std::ceil((end - start) / step);
  decline_unless(
      std::isfinite(step) && count < 0x1p62 && (step > 0 ? end >= start : step < 0 && end <= start),
      "a finite step that leads from start to end");
  return write_range(
      call, spaced_values(call, call.destination().scalar_type(), static_cast<int64_t>(count),
                          {.start = start, .step = step}));
}

Tensor evenly_spaced(const Call& call, at::ScalarType type, double start, double end,
                     int64_t steps) {
  decline_unless(steps >= 0, "a number of steps that is not negative");
  const auto intervals = static_cast<double>(std::max<int64_t>(steps - 1, 1));
  return spaced_values(call, type, steps, {.start = start, .end = end, .intervals = intervals});
}

const OpModule kRangeOps([](OpRegistry& registry) {
  registry.define("arange.out arange.start_out(start?, end, step?)", stepped_range);
  registry.define("linspace.out(start, end, steps)",
                  [](const Call& call, double start, double end, int64_t steps) {
                    return write_range(call, evenly_spaced(call, call.destination().scalar_type(),
                                                           start, end, steps));
                  });
  registry.define("logspace.out(start, end, steps, base)",
                  [](const Call& call, double start, double end, int64_t steps, double base) {
                    return write_range(
                        call, compute(Function::pow,
                                      {base, evenly_spaced(call, at::kDouble, start, end, steps)}));
                  });
});

}  // namespace
}  // namespace samebits::bridge
