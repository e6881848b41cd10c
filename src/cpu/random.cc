// Random fills. Philox is counter-based, so each thread fills its own range with no shared state.
#include "cpu/kernels.h"

namespace samebits::cpu {

void run(const Machine& machine, const RandomArgs& args) {
  if (machine.simd == nullptr) {
    return parallel_each(machine.pool, args.count, 64,
                         [&](int64_t i) { spec::random_element(args, i); });
  }
  constexpr int64_t kChunk = 1024;
  parallel_each(machine.pool, ceil_div(args.count, kChunk), 4 * kChunk, [&](int64_t chunk) {
    const int64_t first = chunk * kChunk;
    const int64_t count = lesser(kChunk, args.count - first);
    if (args.distribution != Distribution::bernoulli) {
      return machine.simd->random(args.distribution == Distribution::normal, args.key.get(), first,
                                  count, static_cast<float*>(args.out) + first);
    }
    float uniform[kChunk];
    machine.simd->random(false, args.key.get(), first, count, uniform);
    std::uint8_t* mask = static_cast<std::uint8_t*>(args.out) + first;
    const float probability = args.probability;
    for (int64_t i = 0; i < count; ++i) mask[i] = uniform[i] < probability ? 1 : 0;
  });
}

}  // namespace samebits::cpu
