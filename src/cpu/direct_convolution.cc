// Direct convolution of channels-first tensors, between convolution.cc and the microkernels.
//
// A task copies a band of one sample into shifted planes (shifted_plane.h), which stay in its
// cache. The microkernel reads its vectors straight from those, so nothing is packed for each tap
// and no result is transposed. The input gradient is the same sum with the taps running backwards.
#include "cpu/direct_convolution.h"

#include "cpu/buffer.h"
#include "cpu/cursor.h"
#include "cpu/gemm_plan.h"
#include "cpu/prefetch.h"
#include "cpu/shifted_plane.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kBandBytes = 256 << 10;
constexpr int64_t kLeastBandOutputs = 256;
// What the implicit GEMM spends on moving each output, in terms of its sum. That much may be lost
// on the columns between rows instead.
constexpr double kTermsSaved = 32;
constexpr double kDepthwiseTermsSaved = 8;

template <class T>
class DirectConvolution {
 public:
  DirectConvolution(const Machine& machine, const ConvolutionArgs<T>& args)
      : pool_(machine.pool),
        loops_(machine.simd->loops<T>()),
        args_(args),
        forward_(args.pass == ConvolutionPass::forward),
        in_(forward_ ? args.x : args.y),
        out_(args.written()),
        groups_(args.shape.groups),
        inputs_(in_.size(1) / groups_),
        outputs_(out_.size(1) / groups_),
        taps_(plane_size(args.w)),
        depth_(taps_ * inputs_),
        depthwise_(inputs_ == 1 && outputs_ == 1 && taps_ <= kChainLength) {}

  bool run() {
    if (in_.stride(4) != 1 || out_.stride(4) != 1 || depth_ > kGroupDepth) return false;
    // Each input is copied, which must be little beside its products.
    if (taps_ == 1 || (!depthwise_ && phases() > 1 && 8 * inputs_ > outputs_)) return false;
    if (!can_count_skipped_taps() || !cut_into_bands()) return false;
    depthwise_ ? run_depthwise() : run_dense();
    return true;
  }

 private:
  struct Band {
    ShiftedPlane plane;
    int64_t out_offset;
    std::vector<int64_t> term_offsets;  // [tap, input channel]
  };

  double phases() const {
    const Point& stride = args_.shape.stride;
    return static_cast<double>(stride[0]) * static_cast<double>(stride[1] * stride[2]);
  }

  // A strided input gradient leaves taps out, where we add zero times their weight. That changes
  // nothing in a sum of one chain whose weights are finite.
  bool can_count_skipped_taps() const {
    if (forward_ || phases() == 1) return true;
    const Layout weights = args_.w.layout.merged();
    return depthwise_ && phases() <= 4 && weights.rank == 1 && weights[0].stride == 1 &&
           loops_.are_finite(args_.w.data, 0, 1, weights[0].size);
  }

  std::array<TapAxis, kSpatialRank> whole_axes() const {
    std::array<TapAxis, kSpatialRank> axes{};
    const ConvolutionShape& shape = args_.shape;
    const int64_t direction = forward_ ? 1 : -1;
    for (int axis = 0, dim = 2; axis < kSpatialRank; ++axis, ++dim) {
      axes[axis] = {.inputs = in_.size(dim),
                    .outputs = out_.size(dim),
                    .taps = args_.w.size(dim),
                    .stride = forward_ ? shape.stride[axis] : 1,
                    .first = -direction * shape.padding[axis],
                    .step = direction * shape.dilation[axis],
                    .spacing = forward_ ? 1 : shape.stride[axis],
                    .input_stride = in_.stride(dim),
                    .output_stride = out_.stride(dim)};
    }
    return axes;
  }

  // Along the outermost axis that has several outputs. Returns whether the bands are worth running.
  bool cut_into_bands() {
    const std::array<TapAxis, kSpatialRank> whole = whole_axes();
    const int cut = whole[0].outputs > 1 ? 0 : whole[1].outputs > 1 ? 1 : 2;
    const int64_t length = whole[cut].outputs;
    const int64_t halo = (whole[cut].taps - 1) * std::abs(whole[cut].step) / whole[cut].stride;
    const int64_t outputs = plane_size(out_);
    const int64_t most =
        std::max<int64_t>(lesser(outputs / kLeastBandOutputs, length / (halo + 1)), 1);
    const int64_t bytes = inputs_ * std::max(plane_size(in_), outputs) * int64_t{sizeof(T)};
    const int64_t planes = out_.size(0) * groups_;
    const int threads = useful_threads(pool_, planes * outputs, outputs_ * depth_ / 8);
    int64_t count = lesser(ceil_div(bytes, kBandBytes), most);
    while (count < most && !shares_well(planes * count, threads)) ++count;
    if (!shares_well(planes * count, threads)) return false;

    // A wide dilation would make the copy mostly padding.
    double padded = 1;
    for (const TapAxis& axis : whole) {
      const int64_t margin = (axis.taps - 1) * std::abs(axis.step) / axis.stride;
      padded *= static_cast<double>(axis.outputs + margin);
    }
    if (padded > 4 * static_cast<double>(outputs)) return false;

    int64_t columns = 0;
    for (int64_t band = 0; band < count; ++band) {
      std::array<TapAxis, kSpatialRank> axes = whole;
      const int64_t first = length * band / count;
      axes[cut].outputs = length * (band + 1) / count - first;
      axes[cut].first += first * axes[cut].stride;
      bands_.push_back({ShiftedPlane(axes), first * axes[cut].output_stride});
      columns += round_up(bands_.back().plane.columns, loops_.lanes);
      // An odd number of cache lines, so that channels share no cache set.
      pitch_ = std::max(pitch_, (ceil_div(bands_.back().plane.size, kMaxLanes) | 1) * kMaxLanes);
    }
    const double waste = static_cast<double>(columns) / static_cast<double>(outputs) - 1;
    if (depthwise_) return waste * static_cast<double>(depth_) <= kDepthwiseTermsSaved;
    // With few output channels, the GEMM would pack each tap's inputs for few products.
    return outputs_ < loops_.lanes ? waste < 0.5
                                   : waste * static_cast<double>(depth_) <= kTermsSaved;
  }

  // With room to read a whole vector from the last element.
  Buffer<T> zeroed_planes() const {
    Buffer<T> planes = allocate<T>(inputs_ * pitch_ + kMaxLanes);
    std::fill_n(planes.get(), inputs_ * pitch_ + kMaxLanes, T(0));
    return planes;
  }

  // As [group, tile, tap, input channel, row of the tile].
  Buffer<T> packed_weights(int64_t tile_rows) const {
    const int64_t tiles = ceil_div(outputs_, tile_rows);
    Buffer<T> packed = allocate<T>(groups_ * tiles * depth_ * tile_rows);
    const Layout plane = args_.w.layout.subset(0b11100);
    std::vector<int64_t> taps(taps_);
    Cursor(plane, 0).take_offsets(taps_, taps.data());
    const int64_t row_stride = args_.w.stride(forward_ ? 0 : 1);
    const int64_t input_stride = args_.w.stride(forward_ ? 1 : 0);
    parallel_each(pool_, groups_ * tiles, depth_ * tile_rows, [&](int64_t tile) {
      const int64_t first = tile % tiles * tile_rows;
      const int64_t rows = lesser(tile_rows, outputs_ - first);
      const T* from = &args_.w(tile / tiles * (args_.w.size(0) / groups_)) + first * row_stride;
      T* to = &packed[tile * depth_ * tile_rows];
      for (const int64_t tap : taps) {
        for (int64_t input = 0; input < inputs_; ++input, to += tile_rows) {
          const T* column = from + tap + input * input_stride;
          for (int64_t row = 0; row < rows; ++row) to[row] = column[row * row_stride];
        }
      }
    });
    return packed;
  }

  void run_depthwise() const {
    const Buffer<T> weights = packed_weights(1);
    const int64_t planes = out_.size(0) * groups_;
    const int64_t work = bands_[0].plane.columns * (1 + taps_ / 8);
    const int64_t together = lesser(ceil_div(8 * kMinimumTaskWork, work),
                                    ceil_div(planes, int64_t{8} * pool_.threads()));
    const int64_t bands = std::ssize(bands_);
    parallel_tasks(pool_, ceil_div(planes, together) * bands, together * work, [&](int64_t task) {
      const Band& band = bands_[task % bands];
      const ShiftedPlane& plane = band.plane;
      const Buffer<T> copy = zeroed_planes();
      const Buffer<T> sums = allocate<T>(plane.columns + kMaxLanes);
      const int64_t first = task / bands * together;
      int64_t sample = first / groups_;
      int64_t channel = first % groups_;
      for (int64_t left = lesser(together, planes - first); left > 0; --left) {
        loops_.copy_runs(copy.get(), &in_(sample, channel), plane.inputs);
        // Adding -0 changes nothing, not even a zero's sign.
        const T bias = args_.bias == nullptr ? -T(0) : args_.bias[channel];
        loops_.sum_taps({copy.get(), plane.tap_offsets.data(), &weights[channel * taps_], taps_,
                         bias, plane.columns, sums.get()});
        loops_.copy_runs(&out_(sample, channel) + band.out_offset, sums.get(), plane.outputs);
        if (++channel == groups_) channel = 0, ++sample;
      }
    });
  }

  // For each output channel of a group.
  struct RowOffsets {
    std::vector<int64_t> weights, out, bias;
  };

  struct Operands {
    const T* planes;
    const T* weights;
    const T* bias;
    T* out;
    Region upcoming;  // what this thread is likely to copy next
  };

  void run_dense() {
    const Buffer<T> weights = packed_weights(kTileRows);
    RowOffsets rows;
    for (int64_t row = 0; row < outputs_; ++row) {
      rows.weights.push_back((row - row % kTileRows) * depth_ + row % kTileRows);
      rows.out.push_back(row * out_.stride(1));
      rows.bias.push_back(row);
    }
    for (Band& band : bands_) {
      for (const int64_t tap : band.plane.tap_offsets) {
        for (int64_t i = 0; i < inputs_; ++i) band.term_offsets.push_back(tap + i * pitch_);
      }
    }
    const int64_t bands = std::ssize(bands_);
    const int64_t work = bands_[0].plane.columns * outputs_ * (1 + depth_ / 8);
    const int64_t tasks = out_.size(0) * groups_ * bands;
    parallel_tasks(pool_, tasks, work, [&](int64_t task) {
      const Band& band = bands_[task % bands];
      const int64_t group = task / bands % groups_;
      const int64_t sample = task / bands / groups_;
      const Buffer<T> planes = zeroed_planes();
      for (int64_t i = 0; i < inputs_; ++i) {
        loops_.copy_runs(&planes[i * pitch_], &in_(sample, group * inputs_ + i), band.plane.inputs);
      }
      multiply(band, rows,
               {planes.get(), &weights[group * round_up(outputs_, kTileRows) * depth_],
                args_.bias == nullptr ? nullptr : args_.bias + group * outputs_,
                &out_(sample, group * outputs_) + band.out_offset,
                task + 1 < tasks ? inputs_of(task + 1) : Region()});
    });
  }

  Region inputs_of(int64_t task) const {
    const int64_t bands = std::ssize(bands_);
    const auto [first, end] = bands_[task % bands].plane.inputs.source_span();
    const T* corner = &in_(task / bands / groups_, task / bands % groups_ * inputs_);
    return Region::of(corner + first, in_.stride(1), inputs_, end - first);
  }

  // A panel of columns at a time, whose inputs for one chain stay in the L1 cache for all the rows.
  void multiply(const Band& band, const RowOffsets& rows, const Operands& operands) const {
    const int64_t width = loops_.panel_width();
    const Buffer<T> totals = allocate<T>(outputs_ * width);
    const std::vector<Runs::Run>& runs = band.plane.outputs.list;
    const int64_t tiles = ceil_div(band.plane.columns, width) * ceil_div(outputs_, kTileRows) *
                          ceil_div(depth_, kChainLength);
    PacedPrefetch next_inputs(operands.upcoming, tiles);
    auto open = runs.begin();
    for (int64_t column = 0; column < band.plane.columns; column += width) {
      const int64_t end = lesser(column + width, band.plane.columns);
      while (open->from + open->count <= column) ++open;
      const auto store = [&](int64_t row) {
        const int64_t count = lesser(int64_t{kTileRows}, outputs_ - row);
        for (auto run = open; run != runs.end() && run->from < end; ++run) {
          const int64_t from = std::max(run->from, column);
          loops_.apply_epilogue({{operands.out + run->to + (from - run->from), &rows.out[row]},
                                 lesser(run->from + run->count, end) - from,
                                 T(1),
                                 {operands.bias, &rows.bias[row]},
                                 false},
                                &totals[row * width + from - column], width, count);
        }
        // The next panel's results follow.
        const T* next = operands.out + open->to + (column - open->from) + width;
        for (int64_t i = row; i < row + count; ++i) {
          for (int64_t at = 0; at < width; at += kLineElements<T>) {
            __builtin_prefetch(next + rows.out[i] + at, 0, 2);
          }
        }
      };
      const auto vectors = static_cast<int>(ceil_div(end - column, loops_.lanes));
      const Microkernel<T> full = loops_.microkernel(kTileRows, vectors, TileKind::shifted);
      const Microkernel<T> last = loops_.microkernel(
          static_cast<int>((outputs_ - 1) % kTileRows + 1), vectors, TileKind::shifted);
      for (int64_t at = 0; at < depth_; at += kChainLength) {
        const MicrokernelArgs<T> chains{
            .a = {operands.weights + at * kTileRows, rows.weights.data()},
            .a_depth = &band.term_offsets[at],
            .panel = operands.planes + column,
            .depth = lesser(kChainLength, depth_ - at),
            .totals = totals.get(),
            .totals_stride = width,
            .accumulate = at != 0};
        for (int64_t row = 0; row < outputs_; row += kTileRows) {
          next_inputs.step();
          (row + kTileRows < outputs_ ? full : last)(chains, row, 0);
          if (at + kChainLength >= depth_) store(row);
        }
      }
    }
  }

  const ThreadPool& pool_;
  const Loops<T>& loops_;
  const ConvolutionArgs<T>& args_;
  bool forward_;
  Input<T> in_;
  Output<T> out_;
  int64_t groups_;
  int64_t inputs_, outputs_;  // channels in one group
  int64_t taps_, depth_;
  bool depthwise_;
  std::vector<Band> bands_;
  int64_t pitch_ = 0;  // between the shifted planes of two channels
};

}  // namespace

template <class T>
bool try_direct_convolution(const Machine& machine, const ConvolutionArgs<T>& args) {
  return args.pass != ConvolutionPass::weight_gradient && DirectConvolution<T>(machine, args).run();
}

SAMEBITS_INSTANTIATE(try_direct_convolution)

}  // namespace samebits::cpu
