#include "composite/softmax.h"

#include <optional>

#include "composite/pointwise.h"

namespace samebits::composite {
namespace {

// Runs it on copies in the compute type. A 16-bit type is only widened, and any other is
// transposed so that each line is a row.
template <class S>
void softmax_of_copies(const Device& device, const SoftmaxArgs<S>& args, int64_t columns) {
  using T = Compute<S>;
  const Layout given = Layout::contiguous({args.rows, args.length, columns});
  const Layout lines = std::is_same_v<S, T> ? Layout{given[0], given[2], given[1]} : given;
  const auto copy_of = [&](std::optional<Scratch<T>>& copy, const S* values) -> const T* {
    if (values == nullptr) return nullptr;
    map(device, Function::identity, copy.emplace(device, lines), {Input<S>{values, lines}});
    return copy->data;
  };
  std::optional<Scratch<T>> x, gradient;
  const Scratch<T> out(device, lines);
  const int64_t kept = std::is_same_v<S, T> ? 1 : columns;
  softmax<T>(device,
             {args.logarithm, args.rows * columns / kept, args.length, copy_of(x, args.x),
              copy_of(gradient, args.gradient), out.data},
             kept);
  map(device, Function::identity, Output<S>{args.out, lines}, {out});
}

}  // namespace

template <class S>
void softmax(const Device& device, const SoftmaxArgs<S>& args, int64_t columns) {
  if constexpr (std::is_floating_point_v<S>) {
    if (columns == 1) return device.run(args);
    if (device.try_run(ColumnSoftmaxArgs<S>{args, columns})) return;
  } else {
    if (columns == 1 && device.try_run(args)) return;
  }
  softmax_of_copies(device, args, columns);
}

SAMEBITS_INSTANTIATE_STORED(softmax)

}  // namespace samebits::composite
