// This instruction set's loops as one table. It is data, so any CPU may read it.
#include "cpu/simd/loops.h"

namespace samebits::cpu::SAMEBITS_SIMD {

extern constexpr Simd kLoops{
    .lanes = kLanes,
    .tile_vectors = kTileVectors,
    .map_loop = map_loop,
    .microkernel = microkernel,
    .full_tile_microkernel = full_tile_microkernel,
    .finish = finish,
    .gemv_microkernel = gemv_microkernel,
    .gather = gather,
    .sum_block = sum_block,
    .sum_columns = sum_columns,
    .chain_rows = chain_rows,
    .layer_norm_row = layer_norm_row,
    .layer_norm_gradient_row = layer_norm_gradient_row,
    .softmax_row = softmax_row,
    .attention_row = attention_row,
    .attention_gradient_row = attention_gradient_row,
    .are_finite = are_finite,
    .window_planes = window_planes,
    .cell_row = cell_row,
    .random = random,
    .digest_run = digest_run,
};

}  // namespace samebits::cpu::SAMEBITS_SIMD
