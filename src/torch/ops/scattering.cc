// Scatters with any reduction, and the ops that fold windows back into a tensor.
#include "torch/support/floating.h"
#include "torch/support/scatter.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

struct Combination {
  // Declines a name that PyTorch does not know.
  Combination(std::string_view name, bool includes_self)
      : averages(name == "mean"), includes_self(includes_self) {
    if (name == "prod" || name == "multiply") {
      fold = Fold::product;
      identity = 1;
    } else if (name == "amax" || name == "max") {
      fold = Fold::maximum;
      identity = -HUGE_VAL;
    } else if (name == "amin" || name == "min") {
      fold = Fold::minimum;
      identity = HUGE_VAL;
    } else {
      need(name == "sum" || name == "add" || averages);
    }
  }

  void apply(const Tensor& target, int dim, const Tensor& index, const Tensor& source) const {
    if (source.numel() == 0) return;
    if (!includes_self) target.scatter_(dim, index, identity);
    scatter_fold(fold, target, dim, index, source);
    if (!averages) return;
    const Tensor counts = index.new_full(target.sizes(), includes_self ? 1 : 0);
    counts.scatter_add_(dim, index, index.new_ones({}).expand(index.sizes()));
    target.div_(counts.clamp_min_(1));
  }

  Fold fold = Fold::sum;
  double identity = 0;
  bool averages;
  bool includes_self;
};

// The call starts with self, dim, index, and a source or one number.
Results scatter_with(const Call& call, const Combination& combination) {
  const int dim = wrap_dim(call.integer(1), call.floating(0));
  const Tensor self = at_least_1d(call.floating(0));
  Tensor source = at_least_1d(call.is_tensor(3)
                                  ? call.floating(3)
                                  : self.new_full({}, call.real(3)).expand(call.tensor(2).sizes()));
  need_separate(call, source);
  need_separate(call, call.tensor(2));
  if (call.tensor(2).numel() == 0) return {call.updatable_self()};
  const Tensor index = at_least_1d(checked_index(call.tensor(2), 0, self.size(dim)));
  need(index.dim() == self.dim() && source.dim() == self.dim());
  const Tensor result = call.updatable_self();
  Tensor target = at_least_1d(result);
  for (int d = 0; d < self.dim(); ++d) {
    need(index.size(d) <= source.size(d) && (d == dim || index.size(d) <= self.size(d)));
    source = source.narrow(d, 0, index.size(d));
    if (d != dim) target = target.narrow(d, 0, index.size(d));
  }
  combination.apply(target, dim, index, source);
  return {result};
}

bool is_legacy_name(std::string_view name) { return name == "add" || name == "multiply"; }

Results reduce_slices(const Call& call) {
  const Slices slices(call);
  const std::string_view name = call.text(4);
  need(name == "prod" || name == "mean" || name == "amax" || name == "amin");
  const Tensor result = call.updatable_self();
  Combination(name, call.flag(5))
      .apply(at_least_1d(result), slices.dim, slices.spread(), slices.source);
  return {result};
}

// Where assignments collide, the last one wins.
Results put_values(const Call& call) {
  const Tensor& self = call.tensor(0);
  need(call.tensor(1).scalar_type() == at::kLong && call.tensor(2).dtype() == self.dtype());
  need(call.tensor(1).numel() == call.tensor(2).numel());
  need_separate(call, call.tensor(1));
  need_separate(call, call.tensor(2));
  const Tensor index = checked_index(call.tensor(1), -self.numel(), self.numel()).flatten();
  const Tensor result = call.updatable_self();
  const Tensor flat = result.reshape({result.numel()});
  const Tensor places = index.add(index.lt(0), self.numel());
  const Tensor values = call.tensor(2).flatten();
  call.flag(3) ? flat.scatter_add_(0, places, values) : flat.scatter_(0, places, values);
  return {flat.is_alias_of(result) ? result : result.copy_(flat.view(result.sizes()))};
}

// [outer, inner] positions outer * outer_step + inner * inner_step.
Tensor lattice(const Tensor& like, int64_t outer, int64_t outer_step, int64_t inner,
               int64_t inner_step) {
  return count_up(like, outer).mul_(outer_step).unsqueeze(1).add(count_up(like, inner), inner_step);
}

Results unfolding_gradient(const Call& call) {
  const Tensor& gradient = call.floating(0);
  const Tensor result = gradient.new_zeros(call.integers(1));
  const int dim = wrap_dim(call.integer(2), result);
  const int64_t size = call.integer(3);
  need(call.integer(4) > 0 && size >= 0 && size <= at_least_1d(result).size(dim));
  need(gradient.sizes() == result.unfold(dim, size, call.integer(4)).sizes());
  if (result.dim() == 0) return {gradient.sum()};
  const Tensor index = lattice(gradient, gradient.size(dim), call.integer(4), size, 1).flatten();
  const Tensor terms = gradient.movedim(-1, dim + 1).flatten(dim, dim + 1);
  scatter_fold(Fold::sum, result, dim, spread_index(index, dim, terms), terms);
  return {result};
}

// Each pixel sums its terms in the order (tap, block).
Results fold_columns(const Call& call) {
  const Tensor& columns = call.floating(0);
  need(columns.dim() == 2 || columns.dim() == 3);
  for (int i = 1; i <= 5; ++i) {
    need(call.integers(i).size() == 2);
    for (const int64_t value : for_each_axis(call.integers(i), 2)) need(value >= (i == 4 ? 0 : 1));
  }
  const Sizes outputs = call.integers(1);
  const Sizes kernel = call.integers(2);
  Tensor pixels[2];  // [tap, block] along each axis, and negative outside the image
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t dilation = call.integers(3)[axis];
    const int64_t padding = call.integers(4)[axis];
    const int64_t stride = call.integers(5)[axis];
    const int64_t room = outputs[axis] + 2 * padding - dilation * (kernel[axis] - 1) - 1;
    need(room >= 0 && kernel[axis] <= columns.size(-2) && room / stride < columns.size(-1));
    pixels[axis] =
        lattice(columns, kernel[axis], dilation, room / stride + 1, stride).sub_(padding);
    pixels[axis].masked_fill_(pixels[axis].ge(outputs[axis]), -1);
  }
  const int64_t taps = kernel[0] * kernel[1];
  need(columns.size(-2) % taps == 0 && columns.size(-1) == pixels[0].size(1) * pixels[1].size(1));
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

}  // namespace

void add_scattering(Table& table) {
  table.define_floating("scatter_add", [](const Call& call) {
    return scatter_with(call, {"sum", true});
  });
  table.define_floating("scatter_reduce.two", [](const Call& call) {
    need(!is_legacy_name(call.text(4)));
    return scatter_with(call, {call.text(4), call.flag(5)});
  });
  table.define_floating("scatter.reduce scatter.value_reduce", [](const Call& call) {
    need(is_legacy_name(call.text(4)));
    return scatter_with(call, {call.text(4), true});
  });
  table.define_floating("index_reduce", reduce_slices);
  table.define_any("put_", put_values);
  table.define_floating("unfold_backward", unfolding_gradient);
  table.define_floating("col2im", fold_columns);
}

}  // namespace samebits::bridge
