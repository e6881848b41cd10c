#include "composite/softmax.h"

#include <optional>

#include "composite/pointwise.h"

namespace samebits::composite {
namespace {

// Runs it on contiguous copies in the compute type, which take the elements in the order of `lines`
// and have these rows and columns.
template <class S>
void softmax_of_copies(const Device& device, const SoftmaxArgs<S>& args, const Layout& lines,
                       int64_t rows, int64_t columns) {
  using T = Compute<S>;
  const auto copy_of = [&](std::optional<Scratch<T>>& copy, const S* values) -> const T* {
    if (values == nullptr) return nullptr;
    map(device, Function::identity, copy.emplace(device, lines), {Input<S>{values, lines}});
    return copy->data;
  };
  std::optional<Scratch<T>> x, gradient;
  const Scratch<T> out(device, lines);
  softmax<T>(device,
             {args.logarithm, rows, args.length, copy_of(x, args.x),
              copy_of(gradient, args.gradient), out.data},
             columns);
  map(device, Function::identity, Output<S>{args.out, lines}, {out});
}

}  // namespace

template <class S>
void softmax(const Device& device, const SoftmaxArgs<S>& args, int64_t columns) {
  if constexpr (std::is_floating_point_v<S>) {
    if (columns == 1) return device.run(args);
    if (device.try_run(ColumnSoftmaxArgs<S>{args, columns})) return;
    const Layout given = Layout::contiguous({args.rows, args.length, columns});
    const Layout transposed{given[0], given[2], given[1]};
    softmax_of_copies(device, args, transposed, args.rows * columns, 1);
  } else {
    if (columns == 1 && device.try_run(args)) return;
    const Layout given = Layout::contiguous({args.rows, args.length, columns});
    softmax_of_copies(device, args, given, args.rows, columns);
  }
}

SAMEBITS_INSTANTIATE_STORED(softmax)

}  // namespace samebits::composite
