// The rarer pointwise functions (see map.h), with one element for each thread. They have their own
// kernel so that their long code costs the common ones no registers.
#include "cuda/map.h"

namespace samebits::cuda {
namespace {

struct PlainFloat64 {
  using Value = double;
  static constexpr int kWidth = 1;

  static SAMEBITS_DEVICE void apply(Function function, const Pack<double, 1>* inputs,
                                    Pack<double, 1>& results) {
    switch (function) {
      SAMEBITS_ALGEBRAIC_FUNCTIONS(SAMEBITS_PLAIN_CASE)
      SAMEBITS_FLOAT32_FUNCTIONS(SAMEBITS_PLAIN_CASE)
      default: break;
    }
  }
};

template <class T>
struct Wide {
  using Value = T;
  static constexpr int kWidth = 1;

  static SAMEBITS_DEVICE void apply(Function function, const Pack<T, 1>* inputs,
                                    Pack<T, 1>& results) {
    switch (function) {
      SAMEBITS_DIVISION_FUNCTIONS(SAMEBITS_WIDE_CASE)
      SAMEBITS_WIDE_FUNCTIONS(SAMEBITS_WIDE_CASE)
      default: break;
    }
  }
};

}  // namespace

void run_rare_map(const Queue& queue, const MapArgs& args) {
  if (args.compute == Type::float32) return launch_map<Wide<float>>(queue, args);
  switch (args.function) {
    SAMEBITS_DIVISION_FUNCTIONS(SAMEBITS_CASE_LABEL)
    SAMEBITS_WIDE_FUNCTIONS(SAMEBITS_CASE_LABEL) return launch_map<Wide<double>>(queue, args);
    default: launch_map<PlainFloat64>(queue, args);
  }
}

}  // namespace samebits::cuda
