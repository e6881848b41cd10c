// The inner loop of cpu/distances.cc: one row against a panel that has another row in each lane.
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

}  // namespace

template <class T>
void panel_distances(bool euclidean, const T* x, const T* panel, int64_t features, T* out) {
  store(out, euclidean ? sqrt(lane_sums<T>(features, Differences<T, true>{x, panel}))
                       : lane_sums<T>(features, Differences<T, false>{x, panel}));
}

SAMEBITS_INSTANTIATE(panel_distances)

}  // namespace samebits::cpu::SAMEBITS_SIMD
SAMEBITS_SIMD_END
