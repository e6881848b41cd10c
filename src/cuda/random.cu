// Random fills. Philox is counter-based, so each thread turns a block of its own into four
// elements.
#include "cuda/kernels.h"
#include "spec/random.h"

namespace samebits::cuda {
namespace {

template <class T, class Convert>
SAMEBITS_DEVICE void write_four(const RandomArgs& args, int64_t counter, const Convert& convert) {
  const spec::PhiloxBlock block = spec::philox(
      args.key.get(), {{static_cast<uint32_t>(counter), static_cast<uint32_t>(counter >> 32)}});
  Pack<T, 4> values;
#pragma unroll
  for (int k = 0; k < 4; ++k) values.at[k] = convert(static_cast<int32_t>(block.words[k]));
  T* out = static_cast<T*>(args.out) + 4 * counter;
  const int64_t left = args.count - 4 * counter;
  if (left >= 4 && values.aligns(out)) return values.store(out);
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    if (k < left) out[k] = values.at[k];
  }
}

struct RandomBlock {
  RandomArgs args;

  SAMEBITS_DEVICE void operator()(int64_t counter) const {
    switch (args.distribution) {
      case Distribution::uniform:
        return write_four<float>(args, counter, [](int32_t w) { return spec::unit_uniform(w); });
      case Distribution::normal:
        return write_four<float>(args, counter, [](int32_t w) { return spec::standard_normal(w); });
      case Distribution::bernoulli:
        return write_four<std::uint8_t>(args, counter, [&](int32_t w) {
          return static_cast<std::uint8_t>(spec::unit_uniform(w) < args.probability);
        });
      default:
#pragma unroll 1
        for (int64_t i = 4 * counter; i < lesser(4 * counter + 4, args.count); ++i) {
          spec::random_element(args, i);
        }
    }
  }
};

}  // namespace

void run(const Queue& queue, const RandomArgs& args) {
  launch_each(queue, "a random fill", ceil_div(args.count, 4), RandomBlock{args});
}

}  // namespace samebits::cuda
