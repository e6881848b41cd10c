// Draws in float64, on vectors: uniform values, and each gamma variate's first proposal. The few
// proposals that are rejected start again in the specification's sampler.
#include "spec/samplers.h"

#include <array>

#include "cpu/kernels.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kSampleChunk = 256;
using Chunk = std::array<double, kSampleChunk>;

// x = function(x, other), over at least `count` elements.
void apply_to_chunk(const Simd& simd, Function function, int64_t count, Chunk& x,
                    const double* other = nullptr) {
  const double* const inputs[] = {x.data(), other};
  constexpr int64_t kMasks[] = {-1, -1};
  const Loops<double>& loops = simd.loops<double>();
  loops.map_loop(function)(x.data(), inputs, kMasks, round_up(count, loops.lanes));
}

void sample_gammas(const Simd& simd, const Samples& args, int64_t first, int64_t count) {
  const double* shapes = args.first + first;
  Chunk u, v, boosts, cubes;
  simd.wide_uniforms(args.key.get(), first, 0, count, u.data(), v.data());
  boosts = u;
  // A shape below 1 spends its first attempt on the boost.
  if (std::any_of(shapes, shapes + count, [](double shape) { return shape < 1; })) {
    Chunk next_u, next_v, exponents{};
    simd.wide_uniforms(args.key.get(), first, 1, count, next_u.data(), next_v.data());
    for (int64_t i = 0; i < count; ++i) {
      const bool is_small = shapes[i] < 1;
      u[i] = is_small ? next_u[i] : u[i];
      v[i] = is_small ? next_v[i] : v[i];
      exponents[i] = 1 / shapes[i];
    }
    apply_to_chunk(simd, Function::pow, count, boosts, exponents.data());
  }
  apply_to_chunk(simd, Function::ndtri, count, u);
  apply_to_chunk(simd, Function::log, count, v);
  cubes.fill(1);
  for (int64_t i = 0; i < count; ++i)
    cubes[i] = std::abs(spec::GammaProposal(shapes[i], u[i]).cube());
  apply_to_chunk(simd, Function::log, count, cubes);
  for (int64_t i = 0; i < count; ++i) {
    const spec::GammaProposal proposal(shapes[i], u[i]);
    if (spec::has_finite_log(shapes[i]) && proposal.is_accepted(v[i], cubes[i])) {
      args.out[first + i] = proposal.sample(shapes[i] < 1 ? boosts[i] : 1);
    } else {
      args(first + i);
    }
  }
}

}  // namespace

bool try_run(const Machine& machine, const Samples& args) {
  const bool is_gamma = args.sampler == Sampler::gamma;
  if (machine.simd == nullptr || !(is_gamma || args.sampler == Sampler::uniform)) return false;
  const int64_t work = (is_gamma ? 64 : 8) * kSampleChunk;
  parallel_each(machine.pool, ceil_div(args.count, kSampleChunk), work, [&](int64_t chunk) {
    const int64_t first = chunk * kSampleChunk;
    const int64_t count = lesser(kSampleChunk, args.count - first);
    if (is_gamma) return sample_gammas(*machine.simd, args, first, count);
    Chunk u, v;
    machine.simd->wide_uniforms(args.key.get(), first, 0, count, u.data(), v.data());
    std::copy_n(u.begin(), count, args.out + first);
  });
  return true;
}

}  // namespace samebits::cpu
