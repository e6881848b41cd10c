// A round of one-sided Jacobi rotations. A task takes one pair of columns for each lane, and
// rotates them while their products have left them in the cache.
#include <optional>

#include "cpu/chain_tree.h"
#include "cpu/kernels.h"

namespace samebits::cpu {
namespace {

void play_pairs(const Simd& simd, const JacobiRound& round, int64_t m, int64_t begin, int64_t end) {
  const int64_t lanes = simd.loops<double>().lanes;
  const Matrices& a = round.a;
  int64_t p[kMaxLanes], q[kMaxLanes], p_offsets[kMaxLanes], q_offsets[kMaxLanes];
  for (int64_t lane = 0; lane < lanes; ++lane) {
    const int64_t pair = lesser(begin + lane, end - 1);
    p[lane] = round.first_of(pair);
    q[lane] = round.second_of(pair);
    p_offsets[lane] = p[lane] * a.stride(2);
    q_offsets[lane] = q[lane] == a.size(2) ? p_offsets[lane] : q[lane] * a.stride(2);
  }
  double dots[3 * kLineElements<double>];
  if (a.size(1) <= kChainLength) {
    simd.matrices.dot_pairs(&a(m), p_offsets, q_offsets, a.size(1), dots);
  } else {
    ChainTree<double> tree(3 * lanes);
    for (int64_t row = 0; row < a.size(1); row += kChainLength) {
      simd.matrices.dot_pairs(&a(m, row), p_offsets, q_offsets,
                              lesser(kChainLength, a.size(1) - row), dots);
      tree.add(dots);
    }
    std::copy_n(tree.finish(), 3 * lanes, dots);
  }
  // Each rotation is a long chain of divisions and roots, so all are begun before any is used.
  std::optional<Rotation> rotations[kLineElements<double>];
  for (int64_t lane = 0; lane < end - begin; ++lane) {
    const double first = dots[lane], second = dots[lanes + lane], mixed = dots[2 * lanes + lane];
    if (q[lane] == a.size(2) || !round.needs_turning(first, second, mixed)) continue;
    rotations[lane] = Rotation::of(first, second, mixed);
  }
  for (int64_t lane = 0; lane < end - begin; ++lane) {
    const std::optional<Rotation>& rotation = rotations[lane];
    if (!rotation.has_value()) continue;
    for (const Matrices* x : {&a, &round.rotations}) {
      simd.matrices.rotate(*rotation, &(*x)(m, 0, p[lane]), &(*x)(m, 0, q[lane]), x->size(1));
    }
    round.has_turned[m * round.pairs() + begin + lane] = 1;
  }
}

}  // namespace

bool try_run(const Machine& machine, const JacobiRound& round) {
  if (machine.simd == nullptr || round.a.stride(1) != 1 || round.rotations.stride(1) != 1 ||
      (round.pairs() <= 2 && round.a.size(1) < kChainLength)) {
    return false;
  }
  const int64_t lanes = machine.simd->loops<double>().lanes;
  const int64_t groups = ceil_div(round.pairs(), lanes);
  parallel_each(machine.pool, round.a.size(0) * groups, 2 * round.a.size(1) * lanes,
                [&](int64_t task) {
                  const int64_t begin = task % groups * lanes;
                  play_pairs(*machine.simd, round, task / groups, begin,
                             lesser(begin + lanes, round.pairs()));
                });
  return true;
}

}  // namespace samebits::cpu
