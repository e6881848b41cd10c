// The ops whose PyTorch kernels are portable as they are. Add one only after reading its source:
// it must not round, compare or convert a floating-point value, except through another op.
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

const OpModule kExactOps([](OpRegistry& registry) {
  // Views need no entry, since their schemas identify them, and nor do `empty` and its kin.
  registry.allow(R"(
    _assert_async _assert_scalar _assert_tensor_metadata _chunk_cat _efficientzerotensor
    _has_same_storage_numel _lazy_clone _linalg_check_errors _local_scalar_dense
    _new_zeros_with_same_feature_meta _pack_padded_sequence _pin_memory _print _reshape_copy
    _resize_output _to_copy _unsafe_index _unsafe_view alias_copy as_strided as_strided_copy
    block_diag cat channel_shuffle clone constant_pad_nd dense_dim detach detach_copy diag_embed
    diagonal_backward diagonal_copy diagonal_scatter embedding expand_copy eye fill flip from_file
    full full_like gather im2col index index_fill index_select is_pinned is_same_size is_set_to lift
    lift_fresh lift_fresh_copy masked_fill masked_scatter masked_scatter_backward masked_select
    narrow_copy native_channel_shuffle new_full new_ones new_zeros ones ones_like permute_copy
    pixel_shuffle pixel_unshuffle record_stream reflection_pad1d reflection_pad2d reflection_pad3d
    repeat repeat_interleave replication_pad1d replication_pad2d replication_pad3d roll rot90
    scalar_tensor select_backward select_copy select_scatter set slice_backward slice_copy
    slice_scatter sparse_dim split_copy split_with_sizes_copy squeeze squeeze_copy stack t t_copy
    take transpose transpose_copy tril tril_indices triu triu_indices unbind_copy unfold_copy
    unsafe_split unsafe_split_with_sizes unsqueeze unsqueeze_copy view_copy where zero zeros
    zeros_like

    _coalesced _convert_indices_from_coo_to_csr _convert_indices_from_csr_to_coo _dimI _dimV
    _indices_copy _nnz _sparse_addmm _sparse_compressed_tensor_with_dims _sparse_coo_tensor_with_dims
    _sparse_coo_tensor_with_dims_and_tensors _to_dense _to_sparse _to_sparse_csc _to_sparse_csr
    _validate_compressed_sparse_indices _values_copy copy_sparse_to_sparse indices_copy is_coalesced
    resize_as_sparse sparse_compressed_tensor sparse_coo_tensor sparse_resize sparse_resize_and_clear
    values_copy

    profiler::_record_function_enter profiler::_record_function_enter_new
    profiler::_record_function_exit torchvision::_cuda_version
  )",
                 Exact::always);

  // The CPU draws integers from its own portable sequence, and scatters each line in order.
  registry.allow("randint randint_like random randperm scatter.src scatter.value", Exact::on_cpu);

  registry.allow(R"(
    __and__ __iand__ __ilshift__ __ior__ __irshift__ __ixor__ __lshift__ __or__ __rshift__ __xor__
    _unique _unique2 abs add addcmul addmm all amax amin aminmax any arange.out arange.start_out
    argmax argmin bitwise_and bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor bmm bucketize ceil clamp clamp_max clamp_min count_nonzero
    cumprod cumsum dot eq equal floor floor_divide fmod gcd ge gt hardtanh index_add isin isnan
    isneginf isposinf lcm le logical_and logical_not logical_or logical_xor lt max maximum min
    minimum mm mul nan_to_num ne neg nonzero nonzero_static pow prod relu remainder round rsub
    scatter_add searchsorted sgn sign signbit sub sum threshold trace trunc unique_consecutive
    unique_dim

    addbmm addmv addr baddbmm fmax fmin hash_tensor heaviside index_reduce linalg_cross nansum
    scatter_reduce unique_dim_consecutive
  )",
                 Exact::for_integers);

  registry.allow(R"(
    _euclidean_dist _is_all_true _is_any_true _native_batch_norm_legit_no_training _safe_softmax
    _trilinear _unsafe_masked_index affine_grid_generator allclose arange bartlett_window
    binary_cross_entropy_with_logits blackman_window celu deg2rad dist fft_fftfreq fft_rfftfreq
    hamming_window hann_window isinf linear linspace log_softmax logspace logsumexp mv normal
    normal_functional rad2deg rand rand_like randn randn_like range soft_margin_loss
    soft_margin_loss_backward softmax

    _unsafe_masked_index_put_accumulate as_strided_scatter cholesky_solve 
    norm linalg_pinv rrelu_with_noise_backward conv_tbc

    _foreach_acos _foreach_asin _foreach_atan _foreach_cosh _foreach_erfc _foreach_lgamma
    _foreach_mm _foreach_powsum _foreach_sinh

    _foreach_abs _foreach_add _foreach_addcdiv _foreach_addcmul _foreach_ceil _foreach_clamp_max
    _foreach_clamp_min _foreach_clone _foreach_copy _foreach_cos _foreach_div _foreach_erf
    _foreach_exp _foreach_expm1 _foreach_floor _foreach_frac _foreach_lerp _foreach_log
    _foreach_log10 _foreach_log1p _foreach_log2 _foreach_max _foreach_maximum _foreach_minimum
    _foreach_mul _foreach_neg _foreach_norm _foreach_pow _foreach_reciprocal _foreach_round
    _foreach_rsqrt _foreach_sigmoid _foreach_sign _foreach_sin _foreach_sqrt _foreach_sub
    _foreach_tan _foreach_tanh _foreach_trunc _foreach_zero
  )",
                 Exact::if_composed);
});

}  // namespace
}  // namespace samebits::bridge
