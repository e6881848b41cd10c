// What the registry says about torch.distributed's ops.
#include <ATen/core/dispatch/Dispatcher.h>

#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// In place of a fused kernel that converts as it copies.
bool run_as_other_ops(const c10::OperatorHandle& op, torch::jit::Stack& stack,
                      StockKernel /*stock*/) {
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd, stack);
  return true;
}

const OpModule kCollectiveOps([](OpRegistry& registry) {
  // These only move data.
  registry.allow(R"(
    c10d::_allgather_base c10d::allgather c10d::allgather_coalesced
    c10d::allgather_into_tensor_coalesced c10d::alltoall c10d::alltoall_base c10d::broadcast
    c10d::check_for_nan c10d::gather c10d::gather_into_tensor c10d::monitored_barrier c10d::recv
    c10d::scatter c10d::send

    fsdp::_all_gather_copy_out
  )",
                 Exact::always);

  // These only call other ops, each of which has its guard.
  registry.allow(R"(
    _c10d_functional::_wrap_tensor_autograd _c10d_functional::all_gather_into_tensor
    _c10d_functional::all_gather_into_tensor_coalesced _c10d_functional::all_gather_into_tensor_out
    _c10d_functional::all_reduce _c10d_functional::all_reduce_coalesced
    _c10d_functional::all_to_all_single _c10d_functional::batch_p2p_ops _c10d_functional::broadcast
    _c10d_functional::gather _c10d_functional::irecv _c10d_functional::isend
    _c10d_functional::reduce _c10d_functional::reduce_scatter_tensor
    _c10d_functional::reduce_scatter_tensor_coalesced _c10d_functional::reduce_scatter_tensor_out
    _c10d_functional::scatter _c10d_functional::wait_tensor _c10d_functional::wait_tensors
    _c10d_functional_autograd::all_gather_into_tensor _c10d_functional_autograd::all_to_all_single
    _c10d_functional_autograd::reduce_scatter_tensor

    _dtensor::mesh_get_process_group _dtensor::shard_dim_alltoall

    fsdp::all_gather_copy_in fsdp::chunk_cat fsdp::copy fsdp::record_grad_output_stream
    fsdp::split_with_sizes_copy
  )",
                 Exact::always);
  registry.define("fsdp::chunk_cat_mixed_dtype(; ...)", {.on_stack = run_as_other_ops});
});

}  // namespace
}  // namespace samebits::bridge
