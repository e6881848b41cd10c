// This instruction set's loops as one table. It is data, so any CPU may read it.
#include "cpu/simd/loops.h"

namespace samebits::cpu::SAMEBITS_SIMD {

template <class T>
constexpr Loops<T> kLoopsOf{
    .lanes = kLanes<T>,
    .tile_vectors = kTileVectors,
    .map_loop = map_loop<T>,
    .widen_any = widen_any<T>,
    .narrow_any = narrow_any<T>,
    .microkernel = microkernel<T>,
    .full_tile_microkernel = full_tile_microkernel<T>,
    .apply_epilogue = apply_epilogue<T>,
    .small_matmuls = small_matmuls<T>,
    .copy_runs = copy_runs<T>,
    .sum_taps = sum_taps<T>,
    .depthwise_loop = depthwise_loop<T>,
    .sum_block = sum_block<T>,
    .product_of = product_of<T>,
    .panel_distances = panel_distances<T>,
    .distance_gradient = distance_gradient<T>,
    .largest_of = largest_of<T>,
    .first_equal = first_equal<T>,
    .chain_rows = chain_rows<T>,
    .layer_norm_row = layer_norm_row<T>,
    .layer_norm_gradient_row = layer_norm_gradient_row<T>,
    .normalize_channel = normalize_channel<T>,
    .channel_gradient = channel_gradient<T>,
    .softmax_row = softmax_row<T>,
    .softmax_columns = softmax_columns<T>,
    .attention_row = attention_row<T>,
    .attention_gradient_row = attention_gradient_row<T>,
    .are_finite = are_finite<T>,
    .window_planes = window_planes<T>,
    .window_rows = window_rows<T>,
    .fourier_strip = fourier_strip<T>,
    .cell_row = cell_row<T>,
    .optimizer_range = optimizer_range<T>,
};

template <class S>
constexpr StorageLoops<S> kStorageLoopsOf{
    .pack = pack<S>,
    .unpack = unpack<S>,
    .gemv_microkernel = gemv_microkernel<S>,
    .sum_columns = sum_columns<S>,
};

extern constexpr Simd kLoops{
    .by_compute_type = {kLoopsOf<float>, kLoopsOf<double>},
    .by_element_type = {kStorageLoopsOf<float>, kStorageLoopsOf<double>, kStorageLoopsOf<Float16>,
                        kStorageLoopsOf<BFloat16>},
    .matrices = {kStripVectors * kLanes<double>, dot_strip, update_strip, add_multiple,
                 update_after_panel, dot_pairs, rotate, turn_strip},
    .random = random,
    .wide_uniforms = wide_uniforms,
    .digest_run = digest_run,
};

}  // namespace samebits::cpu::SAMEBITS_SIMD
