// Attention's forward pass: shares the blocks of queries (query_block.h) among threads.
#include "cpu/query_block.h"

namespace samebits::cpu {
namespace {

// Of the blocks of queries that read one head of k and v, every `parts`th from `part` on. Taking
// turns evens out the work under a causal mask.
template <class T>
void forward_part(const Machine& machine, const AttentionArgs<T>& args, const NeededKeys<T>& needed,
                  int64_t sample, int64_t group, int64_t part, int64_t parts) {
  const Input<T> k = matrix(args.k, sample, group);
  const Input<T> v = matrix(args.v, sample, group);
  const int64_t queries = args.q.size(2);
  const int64_t blocks = args.heads_per_group() * query_blocks(args);
  const bool masks = args.causal || args.bias.data != nullptr;
  const bool tuned = machine.simd != nullptr && (!masks || is_finite(machine, v));
  const bool reused = tuned && part + parts < blocks && queries > kMaxGemvRows;
  const PackedOperand<T> k_transposed(machine, k.transpose(1, 2), reused);
  const PackedOperand<T> values(machine, v, reused);
  const Buffer<T> scratch = allocate<T>(lesser(queries, kQueryBlock) * row_stride(k.size(1)));
  for (int64_t block = part; block < blocks; block += parts) {
    const int64_t head = group * args.heads_per_group() + block / query_blocks(args);
    const int64_t first = block % query_blocks(args) * kQueryBlock;
    const int64_t count = lesser(kQueryBlock, queries - first);
    if (tuned) {
      QueryBlock<T>(machine, args, needed, sample, head, first, count)
          .forward(k_transposed, values, scratch.get());
      continue;
    }
    for (int64_t query = first; query < first + count; ++query) {
      spec::AttentionRow<T>(args, sample, head, query).forward(scratch.get());
    }
  }
}

}  // namespace

template <class T>
void run(const Machine& machine, const AttentionArgs<T>& args) {
  if (args.statistics.layout.count() == 0) return;
  const int64_t groups = args.k.size(1);
  const int64_t all_groups = args.k.size(0) * groups;
  const int64_t blocks = args.heads_per_group() * query_blocks(args);
  // Each part packs the keys again, so there are only enough to keep the threads evenly busy.
  const int64_t threads = machine.pool.threads();
  const int64_t parts = threads == 1 ? 1 : lesser(blocks, ceil_div(4 * threads, all_groups));
  const int64_t work =
      blocks / parts * lesser(args.q.size(2), kQueryBlock) * args.k.size(2) * (1 + args.q.size(3));
  const NeededKeys<T> needed(machine, args);
  parallel_tasks(machine.pool, all_groups * parts, work, [&](int64_t task) {
    forward_part(machine, args, needed, task / parts / groups, task / parts % groups, task % parts,
                 parts);
  });
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_KERNEL, AttentionArgs)

}  // namespace samebits::cpu
