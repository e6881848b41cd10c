// Sums, statistics, norms, extremes and scans.
#include "composite/reductions.h"

#include "torch/support/floating.h"
#include "torch/support/op_registry.h"
#include "torch/support/pointwise.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

// What every reduction starts with. No dimensions means all of them.
struct ReductionInput {
  using Fields = FieldTypes<Tensor, Sizes, bool>;
  const Tensor& self;
  Sizes dims;
  bool keepdim;
};

// For an op with a `dtype` argument.
at::ScalarType result_type(const Call& call, const Tensor& self, OptionalDtype dtype) {
  const Tensor destination = call.destination();
  return dtype.value_or((destination.defined() ? destination : self).scalar_type());
}

// A call's input, and the shape and type of its results.
class Reduction {
 public:
  explicit Reduction(const ReductionInput& given, OptionalDtype result = {})
      : type_(result.value_or(given.self.scalar_type())) {
    const Tensor& self = given.self;
    decline_unknown_type(self.scalar_type());
    decline_unknown_type(type_);
    decline_type_unless(at::isFloatingType(type_), type_);
    decline_unless(self.dim() <= kMaxRank, kRankRequirement);
    x_ = self.to(type_);
    for (const int64_t dim : given.dims) {
      const uint32_t bit = 1U << wrap_dim(dim, self);
      decline_unless((dims_ & bit) == 0, "distinct dimensions");
      dims_ |= bit;
    }
    if (dims_ == 0) dims_ = ~0U;
    for (int d = 0; d < self.dim(); ++d) {
      if ((dims_ >> d & 1) == 0) {
        sizes_.push_back(self.size(d));
      } else if (given.keepdim) {
        sizes_.push_back(1);
      }
    }
  }

  // Sums take it as it is. Other kernels need it widened.
  const Tensor& x() const { return x_; }
  int64_t terms() const { return layout_of(x_).subset(dims_).count(); }
  Tensor rounded(const Tensor& result) const { return result.to(type_); }

  Tensor sum(Term term, const Tensor& values) const {
    Tensor sums = allocate_results();
    with_floating_type(values, [&]<class S>(S) {
      composite::sum(device(), term, in<S>(values), dims_, out<Compute<S>>(sums).data);
    });
    return sums;
  }

  Tensor mean() const {
    Tensor means = allocate_results();
    with_floating_type(x_, [&]<class S>(S) {
      composite::mean(device(), in<S>(x_), dims_, out<Compute<S>>(means).data);
    });
    return means;
  }

  Tensor euclidean_norm() const {
    Tensor norms = allocate_results();
    with_floating_type(x_, [&]<class S>(S) {
      composite::euclidean_norm(device(), in<S>(x_), dims_, out<Compute<S>>(norms).data);
    });
    return norms;
  }

  // The variance or its root, and the mean.
  Results variance(double freedom, bool root) const {
    Results results{allocate_results(), allocate_results()};
    with_real_type(x_, [&]<class T>(T) {
      composite::variance(device(), in<T>(widened(x_)), dims_, freedom, root,
                          out<T>(results[1]).data, out<T>(results[0]).data);
    });
    return results;
  }

  // The values, and their positions if asked for.
  Results extreme(bool largest, const Tensor& values, bool with_positions = false) const {
    decline_unless(terms() > 0, "a dimension that is not empty");
    Results results{allocate_results(), Tensor()};
    if (with_positions) results[1] = allocate(x_, sizes_, at::MemoryFormat::Contiguous, at::kLong);
    with_real_type(x_, [&]<class T>(T) {
      device().run(ExtremeArgs<T>{largest, lines_of(in<T>(widened(values)), dims_),
                                  out<T>(results[0]).data, out<int64_t>(results[1]).data});
    });
    return results;
  }

  Tensor scan(bool multiply) const {
    const Tensor x = widened(x_);
    Tensor result = allocate(x, x.sizes());
    with_real_type(x_, [&]<class T>(T) {
      device().run(ScanArgs<T>{multiply, lines_of(in<T>(x), dims_), lines_of(out<T>(result), dims_),
                               /*unbounded=*/true});
    });
    return result;
  }

 private:
  Tensor allocate_results() const { return allocate_as(x_, sizes_, compute_type(type_)); }

  at::ScalarType type_;
  Tensor x_;
  uint32_t dims_ = 0;
  Sizes sizes_;
};

// Floats that are asked for an integer result are converted first, and the rest is exact.
// Undefined for any other call.
Tensor as_integers(const Call& call, const Tensor& self, at::ScalarType type) {
  if (!self.is_floating_point() || !at::isIntegralType(type, /*includeBool=*/true)) return {};
  if (call.destination().defined()) decline_unless_type(call.destination(), type);
  return self.to(type);
}

Kernel total(Term term) {
  return [=](const Call& call, const ReductionInput& given, OptionalDtype dtype) {
    const at::ScalarType type = result_type(call, given.self, dtype);
    if (const Tensor x = as_integers(call, given.self, type); x.defined()) {
      if (term == Term::value) return x.sum(at::IntArrayRef(given.dims), given.keepdim, type);
      return given.dims.empty() ? x.prod(type) : x.prod(given.dims[0], given.keepdim, type);
    }
    const Reduction reduction(given, type);
    const Tensor& x = reduction.x();
    return reduction.rounded(reduction.sum(term, term == Term::value ? x : widened(x)));
  };
}

Tensor sum_without_nans(const Call& call, const ReductionInput& given, OptionalDtype dtype) {
  const Reduction reduction(given, result_type(call, given.self, dtype));
  const Tensor numbers = compute(Function::nan_to_num, {reduction.x(), 0.0, HUGE_VAL, -HUGE_VAL});
  return reduction.rounded(reduction.sum(Term::value, numbers));
}

Tensor average(const Call& call, const ReductionInput& given, OptionalDtype dtype) {
  if (!dtype.has_value()) decline_unless_floating(given.self);
  const Reduction reduction(given, result_type(call, given.self, dtype));
  return reduction.rounded(reduction.mean());
}

void define_spread(OpRegistry& registry, const std::string& name, bool root) {
  const auto with_mean = [=](const ReductionInput& given, std::optional<double> correction,
                             int results_wanted) {
    const Reduction reduction(given);
    const double freedom = static_cast<double>(reduction.terms()) - correction.value_or(1);
    if (freedom <= 0) {
      TORCH_WARN(name, "(): degrees of freedom is <= 0.");
    }
    Results results = reduction.variance(std::max(freedom, 0.0), root);
    results.resize(results_wanted);
    for (Tensor& result : results) result = reduction.rounded(result);
    return results;
  };
  for (const int count : {1, 2}) {
    registry.define(
        name + (count == 2 ? "_mean" : "") + ".correction(self, dim, keepdim, correction)",
        [=](const ReductionInput& given, std::optional<double> correction) {
          return with_mean(given, correction, count);
        });
  }
}

// Without `root`, it gives the sum of the powers.
Tensor vector_norm(const Call& call, const ReductionInput& given, double order, OptionalDtype dtype,
                   bool root) {
  decline_unless_floating(given.self);
  const at::ScalarType type = dtype.value_or(given.self.scalar_type());
  decline_unless(at::promoteTypes(given.self.scalar_type(), type) == type,
                 "a dtype that can hold the input");
  if (call.destination().defined()) decline_unless_type(call.destination(), type);
  const Reduction reduction(given, type);
  const Tensor& x = reduction.x();
  decline_unless(order >= 0 || reduction.terms() > 0, "a dimension that is not empty");
  if (!root) {
    if (order == 2) return reduction.rounded(reduction.sum(Term::square, x));
    return reduction.rounded(reduction.sum(Term::value, widened(x).abs().pow_(order)));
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
    const Tensor powers = compute(Function::pow, {widened(x).abs(), order});
    norm = compute(Function::pow, {reduction.sum(Term::value, powers), 1 / order});
    if (is_single) {
      const Tensor size = reduction.sum(Term::magnitude, x);
      norm = norm.where(norm.div(size).sub_(1).abs_().le(0x1p-14), size);
    }
  }
  return reduction.rounded(norm);
}

Kernel norm_kernel(bool root) {
  return
      [=](const Call& call, const ReductionInput& given, std::optional<double> order,
          OptionalDtype dtype) { return vector_norm(call, given, order.value_or(2), dtype, root); };
}

void define_extremes(OpRegistry& registry, const std::string& name, bool largest) {
  registry.define(name + " a" + name + "(self, dim?, keepdim?)", [=](const ReductionInput& given) {
    const Reduction reduction(given);
    return reduction.rounded(reduction.extreme(largest, reduction.x())[0]);
  });
  const auto with_positions = [=](const ReductionInput& given) {
    const Reduction reduction(given);
    Results results = reduction.extreme(largest, reduction.x(), true);
    results[0] = reduction.rounded(results[0]);
    return results;
  };
  registry.define(name + ".dim(self, dim, keepdim)", with_positions);
  registry.define("arg" + name + "(self, dim, keepdim)",
                  [=](const ReductionInput& given) { return Tensor(with_positions(given)[1]); });
}

Results both_extremes(const ReductionInput& given) {
  const Reduction reduction(given);
  const Tensor x = widened(reduction.x());
  return {reduction.rounded(reduction.extreme(false, x)[0]),
          reduction.rounded(reduction.extreme(true, x)[0])};
}

Kernel scan(bool multiply) {
  return [=](const Call& call, const Tensor& self, int64_t dim, OptionalDtype dtype) {
    const at::ScalarType type = result_type(call, self, dtype);
    if (const Tensor x = as_integers(call, self, type); x.defined()) {
      return multiply ? x.cumprod(dim, type) : x.cumsum(dim, type);
    }
    const Reduction reduction({self, {dim}, false}, type);
    return reduction.rounded(reduction.scan(multiply));
  };
}

const OpModule kReductionOps([](OpRegistry& registry) {
  registry.define("sum sum.dim_IntList(self, dim?, keepdim?, dtype)", total(Term::value));
  registry.define("prod prod.dim_int(self, dim?, keepdim?, dtype)", total(Term::unbounded_factor));
  registry.define("nansum(self, dim, keepdim, dtype)", sum_without_nans);
  registry.define("mean mean.dim(self, dim?, keepdim?, dtype)", average);
  define_spread(registry, "var", /*root=*/false);
  define_spread(registry, "std", /*root=*/true);
  registry.define(
      "linalg_vector_norm norm.ScalarOpt_dim_dtype norm.ScalarOpt_dim(self, dim, keepdim, ord|p, "
      "dtype?)",
      norm_kernel(/*root=*/true));
  registry.define("linalg__powsum(self, dim, keepdim, ord, dtype)", norm_kernel(/*root=*/false));
  registry.define("trace(self)", [](const Tensor& x) {
    decline_unless(x.dim() == 2, "a matrix");
    return checked_floating(x).diagonal().sum();
  });
  define_extremes(registry, "max", /*largest=*/true);
  define_extremes(registry, "min", /*largest=*/false);
  registry.define("aminmax(self, dim, keepdim)", both_extremes);
  registry.define("cumsum(self, dim, dtype)", scan(/*multiply=*/false));
  registry.define("cumprod(self, dim, dtype)", scan(/*multiply=*/true));
});

}  // namespace
}  // namespace samebits::bridge
