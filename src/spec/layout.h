// Shapes and strides: how kernels address the logical, row-major elements of a tensor.
#pragma once

#include <cassert>
#include <initializer_list>
#include <type_traits>

#include "spec/scalar.h"

namespace samebits {

inline constexpr int kMaxRank = 8;

// Strides count elements, and may be zero or negative. Rank 0 holds one element.
struct Layout {
  struct Dim {
    int64_t size;
    int64_t stride;
  };

  int rank = 0;
  Dim dims[kMaxRank];

  SAMEBITS_INLINE Layout() {}  // NOLINT(modernize-use-equals-default): leaves `dims` unwritten
  Layout(std::initializer_list<Dim> list) {
    for (const Dim& dim : list) push(dim);
  }

  static Layout contiguous(std::initializer_list<int64_t> sizes) {
    Layout layout;
    for (const int64_t size : sizes) layout.push({size, 0});
    return layout.packed();
  }

  SAMEBITS_INLINE const Dim& operator[](int dim) const { return dims[dim]; }
  SAMEBITS_INLINE Dim& operator[](int dim) { return dims[dim]; }

  SAMEBITS_INLINE void push(Dim dim) {
    assert(rank < kMaxRank);
    dims[rank++] = dim;
  }

  SAMEBITS_INLINE int64_t count() const {
    int64_t count = 1;
    for (int d = 0; d < rank; ++d) count *= dims[d].size;
    return count;
  }

  SAMEBITS_INLINE int64_t offset(int64_t element) const {
    if (rank == 0) return 0;
    int64_t offset = 0;
    for (int d = rank - 1; d > 0; --d) {
      offset += element % dims[d].size * dims[d].stride;
      element /= dims[d].size;
    }
    return offset + element * dims[0].stride;
  }

  Dim innermost() const { return rank == 0 ? Dim{1, 0} : dims[rank - 1]; }

  // The same sizes with row-major strides.
  Layout packed() const {
    Layout layout = *this;
    int64_t stride = 1;
    for (int d = rank - 1; d >= 0; --d) {
      layout[d].stride = stride;
      stride *= dims[d].size;
    }
    return layout;
  }

  // The same offsets in the same order, in as few dimensions as possible but at least one.
  Layout merged() const {
    Layout layout;
    for (int d = 0; d < rank; ++d) {
      if (dims[d].size == 1) continue;
      if (layout.rank > 0 && layout.innermost().stride == dims[d].size * dims[d].stride) {
        layout[layout.rank - 1] = {layout.innermost().size * dims[d].size, dims[d].stride};
      } else {
        layout.push(dims[d]);
      }
    }
    if (layout.rank == 0) layout.push({1, 0});
    return layout;
  }

  // The dimensions whose bits are set in `mask`.
  Layout subset(uint32_t mask) const {
    Layout layout;
    for (int d = 0; d < rank; ++d) {
      if ((mask >> d & 1) != 0) layout.push(dims[d]);
    }
    return layout;
  }

  // Repeats size-1 and missing leading dimensions to the sizes of `shape`.
  Layout broadcast_to(const Layout& shape) const {
    assert(rank <= shape.rank);
    Layout layout;
    for (int d = 0, own = rank - shape.rank; d < shape.rank; ++d, ++own) {
      const bool repeats = own < 0 || dims[own].size == 1;
      assert(repeats || dims[own].size == shape[d].size);
      layout.push({shape[d].size, repeats ? 0 : dims[own].stride});
    }
    return layout;
  }
};

// Memory that belongs to someone else. A null `data` stands for an absent optional tensor.
template <class T>
struct View {
  using Value = std::remove_const_t<T>;

  T* data = nullptr;
  Layout layout;

  operator View<const T>() const {  // NOLINT(google-explicit-constructor): as T* to const T*
    return {data, layout};
  }

  SAMEBITS_INLINE int64_t size(int dim) const { return layout[dim].size; }
  SAMEBITS_INLINE int64_t stride(int dim) const { return layout[dim].stride; }

  // The element at the given leading indices; those left out are zero.
  template <class... Index>
  SAMEBITS_INLINE T& operator()(Index... index) const {
    int dim = 0;
    int64_t offset = 0;
    ((offset += index * layout[dim++].stride), ...);
    return data[offset];
  }

  View narrow(int dim, int64_t start, int64_t length) const {
    View view{data + start * stride(dim), layout};
    view.layout[dim].size = length;
    return view;
  }

  View transpose(int a, int b) const {
    View view = *this;
    view.layout[a] = layout[b];
    view.layout[b] = layout[a];
    return view;
  }
};

// A function deduces T from its outputs alone, so that an output can be passed as an input.
template <class T>
using Input = View<const std::type_identity_t<T>>;
template <class T>
using Output = View<T>;

}  // namespace samebits
