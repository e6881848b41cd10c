// The three transforms that all of torch.fft, `stft` and `istft` come down to.
#include "composite/fourier.h"

#include <ATen/Parallel.h>

#include <algorithm>

#include "torch/ops/complex.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

class FourierAxes {
 public:
  // `sizes` are those of the signal, in time.
  FourierAxes(const Tensor& x, const Sizes& sizes, const Sizes& dims, int64_t normalization)
      : sizes_(sizes) {
    decline_unless(x.dim() > 0 && !dims.empty(), "a dimension to transform");
    decline_unless(normalization >= 0 && normalization <= 2, "a known normalization");
    double count = 1;
    for (const int64_t given : dims) {
      const int dim = wrap_dim(given, x);
      decline_unless(sizes[dim] > 0 && sizes[dim] <= INT32_MAX, "lengths from 1 to 2^31");
      decline_unless(std::ranges::count(dims_, dim) == 0, "distinct dimensions");
      dims_.push_back(dim);
      count *= static_cast<double>(sizes[dim]);
    }
    scale_ = normalization == 0 ? 1 : 1 / (normalization == 1 ? std::sqrt(count) : count);
  }

  // The last one that the caller named is real in time.
  int real_dim() const { return static_cast<int>(dims_.back()); }

  // Transforms the complex dimensions from the last to the first. Returns x if there are none.
  Tensor run_complex(FourierKind kind, Tensor x, bool has_real_dim, bool scales,
                     Tensor result = {}) const {
    Sizes dims(dims_.begin(), dims_.end() - (has_real_dim ? 1 : 0));
    std::ranges::sort(dims, std::greater());
    for (const int64_t dim : dims) {
      if (!result.defined()) result = allocate(x, x.sizes());
      run(kind, static_cast<int>(dim), x, result, scales && dim == dims.back());
      x = result;
    }
    return x;
  }

  void run(FourierKind kind, int dim, const Tensor& x, const Tensor& result, bool scales) const {
    const Tensor from = x.is_complex() ? real_of(x) : x;
    const Tensor to = result.is_complex() ? real_of(result) : result;
    constexpr int64_t kGpuWorkers = 1 << 16;
    with_real_type(from, [&]<class T>(T) {
      const auto lines = [&]<class Element>(const View<Element>& view) {
        return Lines<Element>{
            view.data, view.layout.subset(~(1U << dim)).merged(), {view.layout[dim]}};
      };
      composite::transform<T>(
          device(), {kind, sizes_[dim], lines(in<T>(from)), lines(out<T>(to)), scales ? scale_ : 1},
          x.is_cpu() ? at::get_num_threads() : kGpuWorkers);
    });
  }

 private:
  Sizes sizes_;
  Sizes dims_;
  double scale_;
};

Tensor transform_complex(const Tensor& x, const Sizes& dims, int64_t normalization, bool forward) {
  checked_complex(x.scalar_type());
  if (dims.empty()) return x.clone();
  return FourierAxes(x, Sizes(x.sizes()), dims, normalization)
      .run_complex(forward ? FourierKind::forward : FourierKind::inverse, x, false, true);
}

Tensor transform_real(const RealTensor& x, const Sizes& dims, int64_t normalization,
                      bool onesided) {
  Sizes sizes(x.sizes());
  const FourierAxes axes(x, sizes, dims, normalization);
  if (onesided) sizes[axes.real_dim()] = sizes[axes.real_dim()] / 2 + 1;
  const Tensor result = allocate_as(x, sizes, at::toComplexType(x.scalar_type()));
  axes.run(FourierKind::from_real, axes.real_dim(), x, result, dims.size() == 1);
  return axes.run_complex(FourierKind::forward, result, true, true, result);
}

Tensor transform_to_real(const Tensor& x, const Sizes& dims, int64_t normalization,
                         int64_t length) {
  decline_unless(x.dim() > 0 && !dims.empty(), "a dimension to transform");
  Sizes sizes(x.sizes());
  const int dim = wrap_dim(dims.back(), x);
  sizes[dim] = length;
  const FourierAxes axes(x, sizes, dims, normalization);
  decline_unless(x.size(dim) > length / 2, "a value for each frequency");
  Tensor result = allocate_as(x, sizes, at::toRealValueType(checked_complex(x.scalar_type())));
  axes.run(FourierKind::to_real, dim, axes.run_complex(FourierKind::inverse, x, true, false),
           result, true);
  return result;
}

const OpModule kFourierOps([](OpRegistry& registry) {
  registry.define("_fft_c2c(self, dim, normalization, forward)", transform_complex);
  registry.define("_fft_r2c(self, dim, normalization, onesided)", transform_real);
  registry.define("_fft_c2r(self, dim, normalization, last_dim_size)", transform_to_real);
});

}  // namespace
}  // namespace samebits::bridge
