// Scatters with any reduction, and the ops that fold windows back into a tensor.
#include <algorithm>

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/scatter.h"

namespace samebits::bridge {
namespace {

struct Combination : NamedFold {
  Combination(std::string_view name, bool includes_self)
      : NamedFold(name), includes_self(includes_self) {}

  void apply(const Tensor& target, int dim, const Tensor& index, const Tensor& source) const {
    if (source.numel() == 0) return;
    if (!includes_self) target.scatter_(dim, index, identity);
    scatter_fold(fold, target, dim, index, source);
    if (!averages) return;
    const Tensor counts = index.new_full(target.sizes(), includes_self ? 1 : 0);
    counts.scatter_add_(dim, index, index.new_ones({}).expand(index.sizes()));
    target.div_(counts.clamp_min_(1));
  }

  bool includes_self;
};

struct ScatterInputs {
  using Fields = FieldTypes<RealTensor, int64_t, Tensor, TensorOrReal>;
  RealTensor self;
  int64_t dim;
  const Tensor& index;
  TensorOrReal source;
};

Results scatter_with(const Call& call, const ScatterInputs& given, const Combination& combination) {
  const int dim = wrap_dim(given.dim, given.self);
  const Tensor self = at_least_1d(given.self);
  Tensor source =
      at_least_1d(given.source.tensor.defined()
                      ? checked_real(call, given.source.tensor)
                      : self.new_full({}, given.source.number).expand(given.index.sizes()));
  decline_if_overlapping(call, source);
  decline_if_overlapping(call, given.index);
  if (given.index.numel() == 0) return {call.updatable_self()};
  const Tensor index = at_least_1d(checked_index(given.index, 0, self.size(dim)));
  decline_unless(index.dim() == self.dim() && source.dim() == self.dim(),
                 "an index and a source with as many dimensions as the tensor");
  const Tensor result = call.updatable_self();
  Tensor target = at_least_1d(result);
  for (int d = 0; d < self.dim(); ++d) {
    decline_unless(index.size(d) <= source.size(d) && (d == dim || index.size(d) <= self.size(d)),
                   "an index no larger than the source and the tensor");
    source = source.narrow(d, 0, index.size(d));
    if (d != dim) target = target.narrow(d, 0, index.size(d));
  }
  combination.apply(target, dim, index, source);
  return {result};
}

bool is_legacy_name(std::string_view name) { return name == "add" || name == "multiply"; }

Results reduce_slices(const Call& call, const SliceArguments& given, std::string_view name,
                      bool include_self) {
  const Slices slices(call, given);
  decline_unless(name == "prod" || name == "mean" || name == "amax" || name == "amin",
                 "the reduction prod, mean, amax or amin");
  const Tensor result = call.updatable_self();
  Combination(name, include_self)
      .apply(at_least_1d(result), slices.dim, slices.spread(), slices.source);
  return {result};
}

// Where assignments collide, the last one wins.
Results put_values(const Call& call, const Tensor& self, const Tensor& given_index,
                   const Tensor& source, bool accumulate) {
  decline_unless(given_index.scalar_type() == at::kLong && source.dtype() == self.dtype(),
                 "int64 indices, and values of the tensor's type");
  decline_unless(given_index.numel() == source.numel(), "a value for each index");
  decline_if_overlapping(call, given_index);
  decline_if_overlapping(call, source);
  const Tensor index = checked_index(given_index, -self.numel(), self.numel()).flatten();
  const Tensor result = call.updatable_self();
  const Tensor flat = result.reshape({result.numel()});
  const Tensor places = index.add(index.lt(0), self.numel());
  const Tensor values = source.flatten();
  accumulate ? flat.scatter_add_(0, places, values) : flat.scatter_(0, places, values);
  return {flat.is_alias_of(result) ? result : result.copy_(flat.view(result.sizes()))};
}

// [outer, inner] positions outer * outer_step + inner * inner_step.
Tensor lattice(const Tensor& like, int64_t outer, int64_t outer_step, int64_t inner,
               int64_t inner_step) {
  return count_up(like, outer).mul_(outer_step).unsqueeze(1).add(count_up(like, inner), inner_step);
}

Results unfolding_gradient(const RealTensor& gradient, const Sizes& input_sizes, int64_t given_dim,
                           int64_t size, int64_t step) {
  const Tensor result = gradient.new_zeros(input_sizes);
  const int dim = wrap_dim(given_dim, result);
  decline_unless(step > 0 && size >= 0 && size <= at_least_1d(result).size(dim),
                 "a positive step, and a window that fits");
  decline_unless(gradient.sizes() == result.unfold(dim, size, step).sizes(),
                 "a gradient of the output's shape");
  if (result.dim() == 0) return {gradient.sum()};
  const Tensor index = lattice(gradient, gradient.size(dim), step, size, 1).flatten();
  const Tensor terms = gradient.movedim(-1, dim + 1).flatten(dim, dim + 1);
  scatter_fold(Fold::sum, result, dim, spread_index(index, dim, terms), terms);
  return {result};
}

// Each pixel sums its terms in the order (tap, block).
Results fold_columns(const RealTensor& columns, const Sizes& outputs, const Sizes& kernel,
                     const Sizes& dilations, const Sizes& paddings, const Sizes& strides) {
  decline_unless(columns.dim() == 2 || columns.dim() == 3, "2 or 3 dimensions");
  for (const Sizes* pair : {&outputs, &kernel, &dilations, &paddings, &strides}) {
    const int64_t least = pair == &paddings ? 0 : 1;
    decline_unless(pair->size() == 2 && std::ranges::min(*pair) >= least,
                   "two sizes in range for each setting");
  }
  Tensor pixels[2];  // [tap, block] along each axis, and negative outside the image
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t dilation = dilations[axis];
    const int64_t padding = paddings[axis];
    const int64_t stride = strides[axis];
    const int64_t room = outputs[axis] + 2 * padding - dilation * (kernel[axis] - 1) - 1;
    decline_unless(
        room >= 0 && kernel[axis] <= columns.size(-2) && room / stride < columns.size(-1),
        "a window that fits");
    pixels[axis] =
        lattice(columns, kernel[axis], dilation, room / stride + 1, stride).sub_(padding);
    pixels[axis].masked_fill_(pixels[axis].ge(outputs[axis]), -1);
  }
  const int64_t taps = kernel[0] * kernel[1];
  decline_unless(
      columns.size(-2) % taps == 0 && columns.size(-1) == pixels[0].size(1) * pixels[1].size(1),
      "columns that fit the window and the output");
  const Tensor rows = pixels[0].unsqueeze(1).unsqueeze(3);
  const Tensor across = pixels[1].unsqueeze(0).unsqueeze(2);
  const Tensor index =
      across.add(rows, outputs[1]).masked_fill_(rows.lt(0).logical_or(across.lt(0)), -1);
  Sizes sizes(columns.sizes().slice(0, columns.dim() - 1));
  sizes.back() /= taps;
  const int64_t planes = c10::multiply_integers(sizes);
  sizes.append(outputs);
  const Tensor result = columns.new_zeros(sizes);
  const Tensor terms = columns.reshape({planes, index.numel()});
  scatter_fold(Fold::sum, result.view({planes, outputs[0] * outputs[1]}), 1,
               spread_index(index, 1, terms), terms);
  return {result};
}

const OpModule kScatteringOps([](OpRegistry& registry) {
  registry.define_floating("scatter_add(self, dim, index, src)",
                           [](const Call& call, const ScatterInputs& given) {
                             return scatter_with(call, given, {"sum", true});
                           });
  registry.define_floating(
      "scatter_reduce.two(self, dim, index, src, reduce, include_self)",
      [](const Call& call, const ScatterInputs& given, std::string_view reduce, bool include_self) {
        decline_unless(!is_legacy_name(reduce), "a reduction that PyTorch knows");
        return scatter_with(call, given, {reduce, include_self});
      });
  registry.define_floating(
      "scatter.reduce scatter.value_reduce(self, dim, index, src|value, reduce)",
      [](const Call& call, const ScatterInputs& given, std::string_view reduce) {
        decline_unless(is_legacy_name(reduce), "the reduction add or multiply");
        return scatter_with(call, given, {reduce, true});
      });
  registry.define_floating("index_reduce(self, dim, index, source, reduce, include_self)",
                           reduce_slices);
  registry.define("put_(self, index, source, accumulate)", put_values);
  registry.define_floating("unfold_backward(grad_in, input_sizes, dim, size, step)",
                           unfolding_gradient);
  registry.define_floating("col2im(self, output_size, kernel_size, dilation, padding, stride)",
                           fold_columns);
});

}  // namespace
}  // namespace samebits::bridge
