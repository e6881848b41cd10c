// Sums, statistics, norms, extremes, scans and softmax.
#include "composite/reductions.h"

#include "spec/softmax.h"
#include "torch/support/floating.h"
#include "torch/support/pointwise.h"
#include "torch/support/op_registry.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

constexpr int kAbsent = -1;

// The positions of an overload's arguments.
struct Positions {
  int dims = kAbsent;
  int keepdim = kAbsent;
  int dtype = kAbsent;
};

at::ScalarType result_type(const Call& call, const Positions& at) {
  const at::ScalarType own = call.tensor(0).scalar_type();
  if (at.dtype == kAbsent) return own;
  const Tensor destination = call.destination();
  return call.dtype(at.dtype).value_or(destination.defined() ? destination.scalar_type() : own);
}

// A call's input in the type to compute in, and the shape and type of its results.
class Reduction {
 public:
  Reduction(const Call& call, const Positions& at, bool dims_is_list = true)
      : type_(result_type(call, at)) {
    const Tensor& self = call.tensor(0);
    type_of(self.scalar_type());
    need(at::isFloatingType(type_) && self.dim() <= kMaxRank);
    type_of(type_);
    x_ = self.to(type_).to(type_ == at::kDouble ? at::kDouble : at::kFloat);
    if (at.dims != kAbsent && !call.is_none(at.dims)) {
      for (const int64_t dim :
           dims_is_list ? call.integers(at.dims) : Sizes{call.integer(at.dims)}) {
        const uint32_t bit = 1U << wrap_dim(dim, self);
        need((dims_ & bit) == 0);
        dims_ |= bit;
      }
    }
    if (dims_ == 0) dims_ = ~0U;
    const bool keepdim = at.keepdim != kAbsent && call.flag(at.keepdim);
    for (int d = 0; d < self.dim(); ++d) {
      if ((dims_ >> d & 1) == 0) {
        sizes_.push_back(self.size(d));
      } else if (keepdim) {
        sizes_.push_back(1);
      }
    }
  }

  const Tensor& x() const { return x_; }
  int64_t terms() const { return layout_of(x_).subset(dims_).count(); }
  Tensor rounded(const Tensor& result) const { return result.to(type_); }

  Tensor sum(Term term, const Tensor& values) const {
    Tensor sums = allocate(x_, sizes_);
    with_type(
        [&]<class T>(T) { ops::sum(device(), term, in<T>(values), dims_, out<T>(sums).data); });
    return sums;
  }

  Tensor mean() const {
    Tensor means = allocate(x_, sizes_);
    with_type([&]<class T>(T) { ops::mean(device(), in<T>(x_), dims_, out<T>(means).data); });
    return means;
  }

  Tensor euclidean_norm() const {
    Tensor norms = allocate(x_, sizes_);
    with_type(
        [&]<class T>(T) { ops::euclidean_norm(device(), in<T>(x_), dims_, out<T>(norms).data); });
    return norms;
  }

  // The variance or its root, and the mean.
  Results variance(double freedom, bool root) const {
    Results results{allocate(x_, sizes_), allocate(x_, sizes_)};
    with_type([&]<class T>(T) {
      ops::variance(device(), in<T>(x_), dims_, freedom, root, out<T>(results[1]).data,
                    out<T>(results[0]).data);
    });
    return results;
  }

  // The values, and their positions if asked for.
  Results extreme(bool largest, const Tensor& values, bool with_positions = false) const {
    need(terms() > 0);
    Results results{allocate(x_, sizes_), Tensor()};
    if (with_positions) results[1] = allocate(x_, sizes_, at::MemoryFormat::Contiguous, at::kLong);
    with_type([&]<class T>(T) {
      device().run(ExtremeArgs<T>{largest, lines_of(in<T>(values), dims_), out<T>(results[0]).data,
                                  out<int64_t>(results[1]).data});
    });
    return results;
  }

  Tensor scan(bool multiply) const {
    Tensor result = allocate(x_, x_.sizes());
    with_type([&]<class T>(T) {
      device().run(ScanArgs<T>{multiply, lines_of(in<T>(x_), dims_),
                               lines_of(out<T>(result), dims_), /*unbounded=*/true});
    });
    return result;
  }

 private:
  template <class Body>
  void with_type(Body body) const {
    if (x_.scalar_type() == at::kDouble) return body(0.0);
    body(0.0F);
  }

  at::ScalarType type_;
  Tensor x_;
  uint32_t dims_ = 0;
  Sizes sizes_;
};

// Floats that are asked for an integer result are converted first, and the rest is exact.
// Undefined for any other call.
Tensor input_as_integers(const Call& call, const Positions& at) {
  const Tensor& self = call.tensor(0);
  const at::ScalarType type = result_type(call, at);
  if (!self.is_floating_point() || !at::isIntegralType(type, /*includeBool=*/true)) return {};
  need(!call.destination().defined() || call.destination().scalar_type() == type);
  return self.to(type);
}

Tensor integer_total(Term term, const Tensor& x, const Call& call, const Positions& at) {
  const at::ScalarType type = x.scalar_type();
  if (at.dims == kAbsent) return term == Term::value ? x.sum(type) : x.prod(type);
  const bool keepdim = call.flag(at.keepdim);
  if (term != Term::value) return x.prod(call.integer(at.dims), keepdim, type);
  const Sizes dims = call.is_none(at.dims) ? Sizes() : call.integers(at.dims);
  return x.sum(at::IntArrayRef(dims), keepdim, type);
}

Kernel total(Term term, Positions at, bool dims_is_list = true) {
  return [=](const Call& call) -> Results {
    if (const Tensor x = input_as_integers(call, at); x.defined()) {
      return {integer_total(term, x, call, at)};
    }
    const Reduction reduction(call, at, dims_is_list);
    return {reduction.rounded(reduction.sum(term, reduction.x()))};
  };
}

Kernel average(Positions at) {
  return [=](const Call& call) -> Results {
    need(call.tensor(0).is_floating_point() || !call.is_none(at.dtype));
    const Reduction reduction(call, at);
    return {reduction.rounded(reduction.mean())};
  };
}

Kernel spread(bool root, bool with_mean) {
  return [=](const Call& call) {
    const Reduction reduction(call, {1, 3});
    const double freedom =
        static_cast<double>(reduction.terms()) - (call.is_none(2) ? 1 : call.real(2));
    if (freedom <= 0) {
      TORCH_WARN(root ? "std" : "var", "(): degrees of freedom is <= 0.");
    }
    Results results = reduction.variance(std::max(freedom, 0.0), root);
    results.resize(with_mean ? 2 : 1);
    for (Tensor& result : results) result = reduction.rounded(result);
    return results;
  };
}

// The call starts with the input and the order. Without `root`, it gives the sum of the powers.
Results vector_norm(const Call& call, Positions at, bool root) {
  need(call.tensor(0).is_floating_point());
  const at::ScalarType type = at.dtype == kAbsent
                                  ? call.tensor(0).scalar_type()
                                  : call.dtype(at.dtype).value_or(call.tensor(0).scalar_type());
  need(at::promoteTypes(call.tensor(0).scalar_type(), type) == type);
  need(!call.destination().defined() || call.destination().scalar_type() == type);
  const Reduction reduction(call, at);
  const Tensor& x = reduction.x();
  const double order = call.is_none(1) ? 2 : call.real(1);
  need(order >= 0 || reduction.terms() > 0);
  if (!root) {
    if (order == 2) return {reduction.rounded(reduction.sum(Term::square, x))};
    return {reduction.rounded(reduction.sum(Term::value, x.abs().pow_(order)))};
  }
  Tensor norm;
  // The norm of one element is its magnitude, even where its power leaves the range.
  const bool is_single = reduction.terms() == 1;
  if (order == 2 && !is_single) {
    norm = reduction.euclidean_norm();
  } else if (order == 1 || order == 2) {
    norm = reduction.sum(Term::magnitude, x);
  } else if (order == 0) {
    norm = reduction.sum(Term::value, x.ne(0).to(x.scalar_type()));
  } else if (std::isinf(order)) {
    norm = reduction.extreme(order > 0, x.abs())[0];
  } else {
    const Tensor powers = compute(Function::pow, {x.abs(), order});
    norm = compute(Function::pow, {reduction.sum(Term::value, powers), 1 / order});
    if (is_single) {
      const Tensor size = reduction.sum(Term::magnitude, x);
      norm = norm.where(norm.div(size).sub_(1).abs_().le(0x1p-14), size);
    }
  }
  return {reduction.rounded(norm)};
}

void add_extremes(Table& table, const std::string& name, bool largest) {
  const auto values = [=](Positions at) {
    return [=](const Call& call) -> Results {
      const Reduction reduction(call, at);
      return {reduction.rounded(reduction.extreme(largest, reduction.x())[0])};
    };
  };
  const auto with_positions = [=](const Call& call) {
    const Reduction reduction(call, {1, 2}, false);
    Results results = reduction.extreme(largest, reduction.x(), true);
    results[0] = reduction.rounded(results[0]);
    return results;
  };
  table.define(name, values({}), Takes::any);
  table.define("a" + name, values({1, 2}), Takes::any);
  table.define(name + ".dim", with_positions, Takes::any);
  table.define(
      "arg" + name, [=](const Call& call) -> Results { return {with_positions(call)[1]}; },
      Takes::any);
}

Results both_extremes(const Call& call) {
  const Reduction reduction(call, {1, 2}, false);
  return {reduction.rounded(reduction.extreme(false, reduction.x())[0]),
          reduction.rounded(reduction.extreme(true, reduction.x())[0])};
}

Kernel scan(bool multiply) {
  return [=](const Call& call) -> Results {
    const Positions at{1, kAbsent, 2};
    if (const Tensor x = input_as_integers(call, at); x.defined()) {
      const int64_t dim = call.integer(at.dims);
      return {multiply ? x.cumprod(dim, x.scalar_type()) : x.cumsum(dim, x.scalar_type())};
    }
    const Reduction reduction(call, at, false);
    return {reduction.rounded(reduction.scan(multiply))};
  };
}

// The float32 kernel's steps as separate ops.
Tensor float64_softmax(int dim, bool logarithm, const Tensor& x, const Tensor& gradient) {
  if (gradient.defined()) {
    if (logarithm) return gradient.sub(x.exp().mul_(gradient.sum(dim, true)));
    return gradient.sub(gradient.mul(x).sum(dim, true)).mul_(x);
  }
  const Tensor shifted = x.sub(x.amax(dim, true));
  const Tensor e = shifted.exp();
  return logarithm ? shifted.sub_(e.sum(dim, true).log_()) : e.div_(e.sum(dim, true));
}

Tensor softmax_along(int64_t dim, bool logarithm, const Tensor& x, const Tensor& gradient) {
  const int along = wrap_dim(dim, x);
  if (x.scalar_type() == at::kDouble && x.numel() > 0) {
    return float64_softmax(along, logarithm, x, gradient).contiguous();
  }
  const auto as_rows = [&](const Tensor& tensor) {
    const bool last = along >= tensor.dim() - 1;
    return contiguous_if_defined(last || !tensor.defined() ? tensor : tensor.transpose(along, -1));
  };
  const Tensor rows = as_rows(x);
  const Tensor gradient_rows = gradient.defined() ? as_rows(gradient) : gradient;
  const Tensor result = allocate(rows, rows.sizes());
  const int64_t length = x.dim() == 0 ? 1 : x.size(along);
  if (x.numel() > 0) {
    device().run(SoftmaxArgs{logarithm, x.numel() / length, length, in(rows).data,
                             in(gradient_rows).data, out(result).data});
  }
  return as_rows(result);
}

// A float16 input may ask for a float32 result, and then gets a float16 gradient from it.
void add_softmax(Table& table, const std::string& name, bool logarithm) {
  table.define_any(name, [=](const Call& call) -> Results {
    const Tensor& x = call.tensor(0);
    need(!call.flag(2) || x.scalar_type() == at::kHalf);
    const Tensor result = softmax_along(call.integer(1), logarithm, widened(x), {});
    return {call.flag(2) ? result : result.to(x.scalar_type())};
  });
  table.define_any(name + "_backward_data", [=](const Call& call) -> Results {
    const Tensor& gradient = call.tensor(0);
    const Tensor& y = call.tensor(1);
    const at::ScalarType type = call.dtype(3).value_or(y.scalar_type());
    need(gradient.sizes() == y.sizes() && gradient.dtype() == y.dtype());
    need(type == y.scalar_type() || (type == at::kHalf && y.scalar_type() == at::kFloat));
    return {softmax_along(call.integer(2), logarithm, widened(y), widened(gradient)).to(type)};
  });
}

// PyTorch's own tests for zero would vary with flush-to-zero.
void add_truth_reductions(Table& table) {
  const auto define = [&](const std::string& overloads, auto reduce) {
    table.define(
        overloads,
        [=](const Call& call) -> Results {
          need(call.tensor(0).is_floating_point());
          return {reduce(call.tensor(0).ne(0), call)};
        },
        Takes::any);
  };
  static constexpr auto kDims = [](const Call& call, const Sizes& dims) {
    return call.is_none(1) ? at::OptionalIntArrayRef() : at::IntArrayRef(dims);
  };
  using Truth = const Tensor&;
  define("any", [](Truth x, const Call&) { return x.any(); });
  define("all", [](Truth x, const Call&) { return x.all(); });
  define("any.dim", [](Truth x, const Call& c) { return x.any(c.integer(1), c.flag(2)); });
  define("all.dim", [](Truth x, const Call& c) { return x.all(c.integer(1), c.flag(2)); });
  define("any.dims",
         [](Truth x, const Call& c) { return x.any(kDims(c, c.integers(1)), c.flag(2)); });
  define("all.dims",
         [](Truth x, const Call& c) { return x.all(kDims(c, c.integers(1)), c.flag(2)); });
  define("count_nonzero.dim_IntList",
         [](Truth x, const Call& c) { return x.count_nonzero(c.integers(1)); });
  define("count_nonzero", [](Truth x, const Call& c) {
    return c.is_none(1) ? x.count_nonzero() : x.count_nonzero(std::optional(c.integer(1)));
  });
  table.define(
      "equal",
      [](const Call& call) -> Results {
        const Tensor& a = call.tensor(0);
        const Tensor& b = call.tensor(1);
        return {a.sizes() == b.sizes() ? a.eq(b).all()
                                       : a.new_zeros({}, at::dtype(at::kBool).device(at::kCPU))};
      },
      Takes::any);
}

}  // namespace

void add_reductions(Table& table) {
  const auto define = [&](std::string_view overloads, Kernel kernel) {
    table.define(overloads, std::move(kernel), Takes::any);
  };
  define("sum", total(Term::value, {.dtype = 1}));
  define("sum.dim_IntList", total(Term::value, {1, 2, 3}));
  define("prod", total(Term::unbounded_factor, {.dtype = 1}));
  define("prod.dim_int", total(Term::unbounded_factor, {1, 2, 3}, false));
  define("mean", average({.dtype = 1}));
  define("mean.dim", average({1, 2, 3}));
  define("var.correction", spread(false, false));
  define("std.correction", spread(true, false));
  define("var_mean.correction", spread(false, true));
  define("std_mean.correction", spread(true, true));
  const auto norm = [](Positions at, bool root = true) {
    return [=](const Call& call) { return vector_norm(call, at, root); };
  };
  define("linalg_vector_norm norm.ScalarOpt_dim_dtype", norm({2, 3, 4}));
  define("norm.ScalarOpt_dim", norm({2, 3}));
  define("linalg__powsum", norm({2, 3, 4}, false));
  define("nansum", [](const Call& call) -> Results {
    const Reduction reduction(call, {1, 2, 3});
    return {reduction.rounded(
        reduction.sum(Term::value, reduction.x().masked_fill(reduction.x().isnan(), 0)))};
  });
  table.define_floating("trace", [](const Call& call) -> Results {
    need(call.floating(0).dim() == 2);
    return {call.floating(0).diagonal().sum()};
  });
  define("aminmax", both_extremes);
  define("cumsum", scan(false));
  define("cumprod", scan(true));
  add_extremes(table, "max", true);
  add_extremes(table, "min", false);
  add_softmax(table, "_softmax", false);
  add_softmax(table, "_log_softmax", true);
  add_truth_reductions(table);
}

}  // namespace samebits::bridge
