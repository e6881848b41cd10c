// Each lane takes one row of the output. All rows share their taps along the width, so the rows of
// the input that the lanes read are transposed, once for each tap, for simd/windows.cc.
#include "cpu/window_rows.h"

#include <vector>

#include "cpu/buffer.h"
#include "cpu/copy.h"
#include "cpu/cursor.h"

namespace samebits::cpu {
namespace {

// Bounds each thread's transposed rows.
constexpr int64_t kMostRowVectors = 1 << 18;

template <class T>
class RowSummer {
 public:
  RowSummer(const Simd& simd, const WindowArgs<T>& args, int64_t most_taps)
      : simd_(simd),
        args_(args),
        lanes_(simd.loops<T>().lanes),
        pitch_((args.x.size(4) | 1) * lanes_),
        x_(allocate<T>(most_taps * pitch_)),
        out_(allocate<T>(args.out.size(4) * lanes_)),
        sources_(most_taps * lanes_),
        weights_(most_taps * lanes_),
        vectors_(args.x.size(4)),
        x_columns_(args.x.size(4)),
        out_columns_(args.out.size(4)) {
    fill_offsets(vectors_.data(), args.x.size(4), lanes_);
    fill_offsets(x_columns_.data(), args.x.size(4), args.x.stride(4));
    fill_offsets(out_columns_.data(), args.out.size(4), args.out.stride(4));
  }

  // Of up to a vector of rows, counted over the output's other four dimensions.
  void sum(int64_t first, int64_t count) {
    int64_t taps = 0;
    for (int64_t lane = 0; lane < lanes_; ++lane) {
      taps = std::max(taps, describe(lane, first + lesser(lane, count - 1)));
    }
    for (int64_t tap = 0; tap < taps; ++tap) {
      simd_.storage<T>().pack({&x_[tap * pitch_], vectors_.data()},
                              {args_.x.data, x_columns_.data()}, args_.x.size(4),
                              &sources_[tap * lanes_], lanes_);
    }
    const int64_t outputs = args_.out.size(4);
    simd_.loops<T>().window_rows(
        {x_.get(), pitch_, taps, weights_.data(), counts_, args_.taps[2], outputs, out_.get()});
    for (int64_t at = 0; at < outputs; at += kMaxSpread) {
      spread(simd_, args_.out.data, {&out_columns_[at], destinations_}, &out_[at * lanes_], lanes_,
             lesser(kMaxSpread, outputs - at), count);
    }
  }

 private:
  // Returns the row's number of taps. The lane's further sources stay some earlier row's.
  int64_t describe(int64_t lane, int64_t row) {
    int64_t at[4];
    for (int d = 3; d >= 0; row /= args_.out.size(d--)) at[d] = row % args_.out.size(d);
    destinations_[lane] = &args_.out(at[0], at[1], at[2], at[3]) - args_.out.data;
    const AxisTaps<T>& depth = args_.taps[0];
    const AxisTaps<T>& height = args_.taps[1];
    int64_t taps = 0;
    for (int64_t d = depth.starts[at[2]]; d < depth.starts[at[2] + 1]; ++d) {
      for (int64_t h = height.starts[at[3]]; h < height.starts[at[3] + 1]; ++h, ++taps) {
        sources_[taps * lanes_ + lane] =
            &args_.x(at[0], at[1], depth.sources[d], height.sources[h]) - args_.x.data;
        weights_[taps * lanes_ + lane] = depth.weights[d] * height.weights[h];
      }
    }
    counts_[lane] = static_cast<T>(taps);
    return taps;
  }

  const Simd& simd_;
  const WindowArgs<T>& args_;
  int64_t lanes_;
  int64_t pitch_;  // an odd number of vectors, so that the taps fall in different sets of the cache
  Buffer<T> x_, out_;
  std::vector<int64_t> sources_;  // [tap, lane]
  std::vector<T> weights_;
  std::vector<int64_t> vectors_, x_columns_, out_columns_;
  T counts_[kMaxLanes];
  int64_t destinations_[kMaxLanes];
};

}  // namespace

template <class T>
bool try_window_rows(const Machine& machine, const WindowArgs<T>& args, int64_t most_row_taps) {
  const int64_t lanes = machine.simd->loops<T>().lanes;
  const int64_t rows = args.out.layout.count() / args.out.size(4);
  const int64_t vectors = most_row_taps * args.x.size(4) + args.out.size(4);
  if (rows < lanes || vectors > kMostRowVectors) return false;
  parallel_ranges(machine.pool, ceil_div(rows, lanes), vectors * lanes,
                  [&](int64_t begin, int64_t end) {
                    RowSummer<T> summer(*machine.simd, args, most_row_taps);
                    for (int64_t first = begin * lanes; first < end * lanes; first += lanes) {
                      summer.sum(first, lesser(lanes, rows - first));
                    }
                  });
  return true;
}

SAMEBITS_INSTANTIATE(try_window_rows)

}  // namespace samebits::cpu
