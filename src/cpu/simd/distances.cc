// The inner loops of cpu/distances.cc: one row against a panel that has another row in each lane,
// and some features of one row's gradient.
#include "cpu/simd/lane_sums.h"

SAMEBITS_SIMD_BEGIN
namespace samebits::cpu::SAMEBITS_SIMD {
namespace {

template <class T, bool kSquares>
struct Differences {
  const T* x;
  const T* panel;

  SAMEBITS_INLINE Vector<T> add(Vector<T> lane, int64_t i) const {
    const Vector<T> difference = x[i] - load(panel + i * kLanes<T>);
    return kSquares ? fma(difference, difference, lane) : lane + abs(difference);
  }
};

template <class T, bool kEuclidean>
struct Slopes {
  Vector<T> x;
  const T* others;
  int64_t stride;
  int64_t width;
  const T* distances;
  const T* gradient;

  SAMEBITS_INLINE Vector<T> add(Vector<T> lane, int64_t i) const {
    const Vector<T> difference = x - load(others + i * stride, width);
    if (!kEuclidean) return lane + sign(difference) * gradient[i];
    return lane + (distances[i] == 0 ? T(0) : difference / distances[i]) * gradient[i];
  }
};

template <bool kEuclidean, class T>
void sum_slopes(const RowDistanceGradientArgs<T>& args, int64_t matrix, int64_t row,
                int64_t feature) {
  const int64_t others = args.b.size(1);
  const int64_t features = args.a.size(2);
  const int64_t line = matrix * args.a.size(1) + row;
  const Vector<T> x = load(&args.a(matrix, row, feature), features - feature);
  Vector<T> blocks[kMostGradientBlocks];
  for (int64_t first = 0; first < others; first += kSumBlock) {
    const Slopes<T, kEuclidean> terms{x,
                                      &args.b(matrix, first, feature),
                                      features,
                                      features - feature,
                                      args.distances + line * others + first,
                                      args.gradient + line * others + first};
    blocks[first / kSumBlock] = lane_sums<T>(lesser(kSumBlock, others - first), terms);
  }
  store(args.out + line * features + feature,
        lane_sums<T>(ceil_div(others, kSumBlock), StoredTerms<T>{blocks}), features - feature);
}

}  // namespace

template <class T>
void distance_gradient(const RowDistanceGradientArgs<T>& args, int64_t matrix, int64_t row,
                       int64_t feature) {
  args.euclidean ? sum_slopes<true>(args, matrix, row, feature)
                 : sum_slopes<false>(args, matrix, row, feature);
}

template <class T>
void panel_distances(bool euclidean, const T* x, const T* panel, int64_t features, T* out) {
  store(out, euclidean ? sqrt(lane_sums<T>(features, Differences<T, true>{x, panel}))
                       : lane_sums<T>(features, Differences<T, false>{x, panel}));
}

SAMEBITS_INSTANTIATE(panel_distances)
SAMEBITS_INSTANTIATE(distance_gradient)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
