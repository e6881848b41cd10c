// The shape of a tensor whose last dimensions are the axes that a window op works along.
#pragma once

#include "composite/windows.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {

class WindowShape {
 public:
  // Declines unless `sizes` is [sample, channel, axes...] or [channel, axes...], with only the
  // samples possibly empty.
  WindowShape(at::IntArrayRef sizes, int axes) : sizes_(sizes), axes_(axes) {
    const int64_t outer = std::ssize(sizes) - axes;
    decline_unless(outer == 1 || outer == 2, "channels, with or without a batch dimension");
    for (const int64_t size : sizes.slice(outer - 1))
      decline_unless(size > 0, "samples that are not empty");
    decline_unless(sizes[0] >= 0, "a batch size that is not negative");
  }

  int axes() const { return axes_; }
  int64_t size(int axis) const { return sizes_[sizes_.size() - axes_ + axis]; }
  // Where an axis lies among the three that kernels have.
  int slot(int axis) const { return kSpatialRank - axes_ + axis; }

  Sizes output_sizes(const composite::Windows& windows) const {
    Sizes sizes = sizes_;
    for (int axis = 0; axis < axes_; ++axis) {
      sizes[sizes.size() - axes_ + axis] = windows[slot(axis)].outputs();
    }
    return sizes;
  }

  // New tensors keep the memory format of `like`.
  Tensor new_input(const Tensor& like) const { return allocate(like, sizes_, format(like)); }
  Tensor new_output(const Tensor& like, const composite::Windows& windows,
                    std::optional<at::ScalarType> type = {}) const {
    return allocate(like, output_sizes(windows), format(like), type);
  }

  // Declines a gradient that is not the output's size.
  void check_gradient(const Tensor& gradient, const composite::Windows& windows) const {
    check_gradient_shape(gradient, output_sizes(windows));
  }

  // [sample, channel, position]
  Tensor flat(const Tensor& tensor) const {
    return (tensor.dim() == axes_ + 1 ? tensor.unsqueeze(0) : tensor).flatten(2);
  }

  // These take float32 or float64. Maxima come with their positions.
  Tensor sums(const composite::Windows& windows, const Tensor& x) const;
  Tensor sums_gradient(const composite::Windows& windows, const Tensor& d_out,
                       const Tensor& like) const;
  Tensor averages(const composite::Averages& pool, const Tensor& x) const;
  Tensor averages_gradient(const composite::Averages& pool, const Tensor& d_out,
                           const Tensor& like) const;
  Results maxima(const composite::Windows& windows, const Tensor& x) const;
  Tensor maxima_gradient(const Tensor& d_out, const Tensor& positions, const Tensor& like) const;
  // The same, where each position lies in its own window.
  Tensor maxima_gradient(const composite::Windows& windows, const Tensor& d_out,
                         const Tensor& positions, const Tensor& like) const;

 private:
  template <class T>
  Input<T> read(const Tensor& tensor) const {
    return as_volume(in<T>(tensor), axes_);
  }
  template <class T>
  Output<T> write(const Tensor& tensor) const {
    return as_volume(out<T>(tensor), axes_);
  }

  at::MemoryFormat format(const Tensor& like) const {
    return like.dim() == axes_ + 2 ? like.suggest_memory_format() : at::MemoryFormat::Contiguous;
  }

  Sizes sizes_;
  int axes_;
};

}  // namespace samebits::bridge
