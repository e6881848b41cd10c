// Reductions over runs of adjacent elements, as scatters.
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/searchsorted.h>

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/scatter.h"

namespace samebits::bridge {
namespace {

struct SegmentArguments {
  using Fields = FieldTypes<RealTensor, std::string_view, OptionalTensor, OptionalTensor, int64_t,
                            std::optional<double>>;
  Tensor data;
  std::string_view reduce;
  Tensor lengths;
  Tensor offsets;
  int64_t axis;
  std::optional<double> initial;
};

class Segments {
 public:
  explicit Segments(const SegmentArguments& given)
      : x_(given.data),
        axis_(wrap_dim(given.axis, x_)),
        reduction_(given.reduce),
        initial_(given.initial) {
    decline_unless(given.reduce != "add" && given.reduce != "multiply",
                   "a reduction that PyTorch knows");
    const Tensor& marks = given.offsets.defined() ? given.offsets : given.lengths;
    decline_unless(marks.defined() && marks.dim() == axis_ + 1 && x_.dim() > 0 &&
                       marks.sizes().slice(0, axis_) == x_.sizes().slice(0, axis_),
                   "lengths or offsets whose last dimension is the axis");
    check_index_type(marks);
    offsets_ = given.offsets.defined() ? marks.to(at::kLong).contiguous()
                                       : at::constant_pad_nd(marks.cumsum(-1), {1, 0});
    decline_unless(offsets_.size(-1) > 0, "at least one offset");
    lengths_ = offsets_.diff();
    check_all(lengths_.ge(0), "segment_reduce expects lengths that are not negative");
    Sizes positions(x_.sizes().slice(0, axis_ + 1));
    const Tensor places = count_up(x_, x_.size(axis_)).expand(positions).contiguous();
    const Tensor segment = at::searchsorted(offsets_, places, false, true).sub_(1);
    index_ = with_trailing_dims(segment.masked_fill_(segment.ge(lengths_.size(-1)), -1))
                 .expand(x_.sizes());
    sizes_ = Sizes(x_.sizes());
    sizes_[axis_] = lengths_.size(-1);
  }

  void check_coverage() const {
    check_all(offsets_.select(-1, -1).eq(x_.size(axis_)),
              "segment_reduce expects lengths that add up to the axis");
  }

  Tensor reduced() const {
    Tensor result = fold(reduction_.fold, x_, initial_.value_or(reduction_.identity));
    if (!reduction_.averages) return result;
    return result.div_(with_trailing_dims(initial_.has_value() ? lengths_.clamp_min(1) : lengths_));
  }

  // Equal extremes share their gradient.
  Tensor gradient(const Tensor& d_out, const Tensor& result) const {
    check_gradient_shape(d_out, sizes_);
    check_gradient_shape(result, sizes_);
    if (result.numel() == 0) return x_.new_zeros(x_.sizes());
    Tensor d_x;
    if (reduction_.fold == Fold::sum) {
      d_x = spread(reduction_.averages ? d_out.div(with_trailing_dims(lengths_)) : d_out);
    } else if (reduction_.fold == Fold::product) {
      d_x = products_of_others(result).mul_(spread(d_out));
    } else {
      const Tensor wins = x_.eq(spread(result)).logical_or_(x_.isnan());
      d_x = spread(d_out.div(count(wins))).where(wins, 0);
    }
    return d_x.masked_fill_(index_.lt(0), 0);
  }

 private:
  Tensor with_trailing_dims(const Tensor& values) const {
    Sizes sizes(values.sizes());
    sizes.resize(x_.dim(), 1);
    return values.reshape(sizes);
  }

  Tensor fold(Fold how, const Tensor& terms, double start) const {
    Tensor result = x_.new_full(sizes_, start);
    if (result.numel() > 0 && terms.numel() > 0) scatter_fold(how, result, axis_, index_, terms);
    return result;
  }

  Tensor count(const Tensor& flags) const { return fold(Fold::sum, flags.to(x_.scalar_type()), 0); }

  // Each element's value of its segment.
  Tensor spread(const Tensor& values) const { return values.gather(axis_, index_.clamp_min(0)); }

  // A zero or a NaN cannot be divided out of the product.
  Tensor products_of_others(const Tensor& products) const {
    const Tensor is_zero = x_.eq(0);
    const Tensor is_nan = x_.isnan();
    const Tensor is_special = is_zero.logical_or(is_nan);
    const auto has_another = [&](const Tensor& flags) { return spread(count(flags)).gt(flags); };
    const Tensor plain =
        spread(fold(Fold::product, x_.masked_fill(is_special, 1), initial_.value_or(1)));
    const Tensor others =
        plain.mul(has_another(is_zero).logical_not_()).masked_fill_(has_another(is_nan), kNan);
    return others.where(is_special, spread(products).div_(x_));
  }

  Tensor x_;
  int axis_;
  NamedFold reduction_;
  std::optional<double> initial_;
  Tensor offsets_, lengths_;
  Tensor index_;  // of each element's segment, or -1
  Sizes sizes_;
};

const OpModule kSegmentOps([](OpRegistry& registry) {
  const std::string names = "data, reduce, lengths, offsets, axis, initial";
  registry.define_floating(
      "segment_reduce(" + names + ", indices, unsafe)",
      [](const SegmentArguments& given, const OptionalTensor& indices, bool unsafe) {
        decline_unless(!indices.defined(), "no indices");
        const Segments segments(given);
        if (!unsafe && !given.offsets.defined()) segments.check_coverage();
        return segments.reduced();
      });
  registry.define_floating(
      "_segment_reduce_backward(grad, output, " + names + ")",
      [](const RealTensor& d_out, const RealTensor& result, const SegmentArguments& given) {
        return Segments(given).gradient(d_out, result);
      });
});

}  // namespace
}  // namespace samebits::bridge
