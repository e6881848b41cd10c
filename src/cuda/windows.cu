// Pooling and interpolation. One thread computes one window, from tables of taps. Small tables
// travel as the kernel's arguments, and others are uploaded first.
#include <vector>

#include "cuda/assertion.h"
#include "cuda/indexing.h"
#include "cuda/kernels.h"
#include "spec/windows.h"

namespace samebits::cuda {
namespace {

// Arrays packed into words. Equal ones, such as those of a square's two axes, are stored once.
class TablePacker {
 public:
  // Returns where the values start.
  template <class T>
  int64_t add(const T* values, int64_t count) {
    std::vector<uint64_t> array(
        ceil_div(count * static_cast<int64_t>(sizeof(T)), sizeof(uint64_t)));
    if (count > 0) std::memcpy(array.data(), values, count * sizeof(T));
    for (const int64_t start : starts_) {
      const bool fits = start + std::ssize(array) <= std::ssize(words_);
      if (fits && std::equal(array.begin(), array.end(), words_.begin() + start)) return start;
    }
    starts_.push_back(std::ssize(words_));
    words_.insert(words_.end(), array.begin(), array.end());
    return starts_.back();
  }

  std::span<const uint64_t> words() const { return words_; }

 private:
  std::vector<uint64_t> words_;
  std::vector<int64_t> starts_;
};

// From an element's number to its place in a [sample, channel, 3 axes] tensor, in memory's order.
class Coordinates {
 public:
  struct Place {
    int64_t sample, channel;
    Point point;
  };

  template <class Element>
  explicit Coordinates(const View<Element>& tensor)
      : channels_last_(tensor.stride(1) == 1),
        channels_(tensor.size(1)),
        sizes_{Divider(tensor.size(2)), Divider(tensor.size(3)), Divider(tensor.size(4))} {}

  // Leaves in `i` what lies beyond the plane.
  SAMEBITS_DEVICE Point take_point(int64_t& i) const {
    Point point{};
#pragma unroll
    for (int axis = kSpatialRank - 1; axis >= 0; --axis) point[axis] = sizes_[axis].take(i);
    return point;
  }

  SAMEBITS_DEVICE Place operator()(int64_t i) const {
    int64_t channel = channels_last_ ? channels_.take(i) : 0;
    const Point point = take_point(i);
    if (!channels_last_) channel = channels_.take(i);
    return {i, channel, point};
  }

 private:
  bool channels_last_;
  Divider channels_;
  Divider sizes_[kSpatialRank];
};

// What the functions of spec/windows.h take, with the tables where this thread finds them.
template <class T>
struct WindowView {
  const Input<T>& x;
  const Output<T>& out;
  int64_t* positions;
  AxisTaps<T> taps[kSpatialRank];
  const T* divisors[kSpatialRank];

  SAMEBITS_DEVICE T divisor(const Point& point) const {
    return divisors[0][point[0]] * divisors[1][point[1]] * divisors[2][point[2]] + T(0);
  }
};

template <class T>
struct WindowTables {
  static constexpr int64_t kInlineWords = 370;
  struct Axis {
    int64_t starts, sources, weights, divisors;
  };
  Input<T> x;
  Output<T> out;
  int64_t* positions;
  Coordinates inputs, outputs;
  Axis axes[kSpatialRank] = {};
  const uint64_t* sent = nullptr;
  uint64_t carried[kInlineWords] = {};

  SAMEBITS_DEVICE WindowView<T> view() const {
    const uint64_t* words = sent != nullptr ? sent : carried;
    WindowView<T> view{x, out, positions};
#pragma unroll
    for (int axis = 0; axis < kSpatialRank; ++axis) {
      view.taps[axis] = {reinterpret_cast<const int64_t*>(words + axes[axis].starts),
                         reinterpret_cast<const int64_t*>(words + axes[axis].sources),
                         reinterpret_cast<const T*>(words + axes[axis].weights)};
      view.divisors[axis] = reinterpret_cast<const T*>(words + axes[axis].divisors);
    }
    return view;
  }
};

template <class T>
struct WindowOutput {
  WindowTables<T> windows;
  bool averages;

  SAMEBITS_DEVICE void operator()(int64_t i) const {
    const WindowView<T> view = windows.view();
    const auto [sample, channel, point] = windows.outputs(i);
    spec::window_element(view, sample, channel, point);
    if (averages) view.out(sample, channel, point[0], point[1], point[2]) /= view.divisor(point);
  }
};

template <class T>
struct AverageGradient {
  WindowTables<T> windows;

  SAMEBITS_DEVICE void operator()(int64_t i) const {
    const WindowView<T> view = windows.view();
    const Coordinates::Place at = windows.outputs(i);
    const T* d_out = &view.x(at.sample, at.channel);
    spec::ChainSum<T> sum;
    spec::for_each_tap(view, at.point, [&](int64_t position, int64_t offset, T weight) {
      sum.add_product(weight, d_out[offset] / view.divisor(windows.inputs.take_point(position)));
    });
    view.out(at.sample, at.channel, at.point[0], at.point[1], at.point[2]) = sum.total();
  }
};

// Each element of d_x looks through the windows that cover it.
template <class T>
struct MaximaGradient {
  WindowTables<T> windows;
  View<const int64_t> chosen;
  int64_t elements;  // of d_x
  int64_t maxima;

  SAMEBITS_DEVICE void operator()(int64_t i) const {
    const WindowView<T> view = windows.view();
    if (i < maxima) check_maximum(view, windows.inputs(i));
    if (i >= elements) return;
    const Coordinates::Place at = windows.outputs(i);
    const int64_t own =
        (at.point[0] * view.out.size(3) + at.point[1]) * view.out.size(4) + at.point[2];
    const T* d_out = &view.x(at.sample, at.channel);
    spec::ChainSum<T> sum;
    spec::for_each_tap(view, at.point, [&](int64_t position, int64_t offset, T) {
      const Point window = windows.inputs.take_point(position);
      if (chosen(at.sample, at.channel, window[0], window[1], window[2]) == own)
        sum.add(d_out[offset]);
    });
    view.out(at.sample, at.channel, at.point[0], at.point[1], at.point[2]) = sum.total();
  }

 private:
  // Otherwise its gradient would be lost here, where a scatter would add it.
  SAMEBITS_DEVICE void check_maximum(const WindowView<T>& view,
                                     const Coordinates::Place& at) const {
    int64_t position = chosen(at.sample, at.channel, at.point[0], at.point[1], at.point[2]);
    assert_index(position, 0, plane_size(view.out));
    const Point point = windows.outputs.take_point(position);
#pragma unroll
    for (int axis = 0; axis < kSpatialRank; ++axis) {
      const AxisTaps<T>& taps = view.taps[axis];
      bool covered = false;
      for (int64_t tap = taps.starts[point[axis]]; tap < taps.starts[point[axis] + 1]; ++tap) {
        covered = covered || taps.sources[tap] == at.point[axis];
      }
      assert_in_window(covered);
    }
  }
};

// Calls start(windows) while the tables are in place. `divided` has one divisor for each point.
template <class T, class Start>
void with_tables(const Queue& queue, const WindowArgs<T>& args,
                 const std::type_identity_t<T>* const* divisors, const Input<T>& divided,
                 const Start& start) {
  if (args.out.layout.count() == 0) return;
  WindowTables<T> windows{args.x, args.out, args.positions, Coordinates(args.x),
                          Coordinates(args.out)};
  TablePacker packer;
  for (int axis = 0; axis < kSpatialRank; ++axis) {
    const AxisTaps<T>& taps = args.taps[axis];
    const int64_t outputs = args.out.size(2 + axis);
    windows.axes[axis] = {
        packer.add(taps.starts, outputs + 1), packer.add(taps.sources, taps.starts[outputs]),
        packer.add(taps.weights, taps.starts[outputs]),
        divisors == nullptr ? 0 : packer.add(divisors[axis], divided.size(2 + axis))};
  }
  const std::span<const uint64_t> words = packer.words();
  if (std::ssize(words) <= WindowTables<T>::kInlineWords) {
    std::copy(words.begin(), words.end(), windows.carried);
    return start(windows);
  }
  const Scratch<uint64_t> tables(queue.device, std::ssize(words));
  upload(queue, tables.data, words);
  windows.sent = tables.data;
  start(windows);
}

}  // namespace

template <class T>
void run(const Queue& queue, const WindowArgs<T>& args) {
  with_tables(queue, args, nullptr, {}, [&](const WindowTables<T>& windows) {
    launch_each(queue, "a window op", args.out.layout.count(), WindowOutput<T>{windows, false});
  });
}

template <class T>
bool try_run(const Queue& queue, const WindowAverageArgs<T>& args) {
  const int64_t count = args.sums.out.layout.count();
  const Input<T> divided = args.is_gradient ? args.sums.x : Input<T>(args.sums.out);
  with_tables(queue, args.sums, args.divisors, divided, [&](const WindowTables<T>& windows) {
    if (args.is_gradient)
      return launch_each(queue, "an average", count, AverageGradient<T>{windows});
    launch_each(queue, "an average", count, WindowOutput<T>{windows, true});
  });
  return true;
}

template <class T>
bool try_run(const Queue& queue, const WindowMaximaGradientArgs<T>& args) {
  const int64_t elements = args.windows.out.layout.count();
  const int64_t maxima = args.positions.layout.count();
  with_tables(queue, args.windows, nullptr, {}, [&](const WindowTables<T>& windows) {
    launch_each(queue, "a maximum's gradient", std::max(elements, maxima),
                MaximaGradient<T>{windows, args.positions, elements, maxima});
  });
  return true;
}

SAMEBITS_REAL_TYPES(SAMEBITS_CUDA_KERNEL, WindowArgs)
SAMEBITS_FLOAT32(SAMEBITS_CUDA_FUSED_KERNEL, WindowAverageArgs)
SAMEBITS_FLOAT32(SAMEBITS_CUDA_FUSED_KERNEL, WindowMaximaGradientArgs)

}  // namespace samebits::cuda
