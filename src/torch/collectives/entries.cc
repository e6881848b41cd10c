// What the table says about torch.distributed's ops.
#include "torch/table.h"

namespace samebits::bridge {

void add_collectives(Table& table) {
  table.allow(R"(
    c10d::_allgather_base c10d::allgather c10d::allgather_coalesced
    c10d::allgather_into_tensor_coalesced c10d::alltoall c10d::alltoall_base c10d::barrier
    c10d::broadcast c10d::gather c10d::monitored_barrier c10d::recv c10d::scatter c10d::send
    _c10d_functional::all_gather_into_tensor _c10d_functional::all_to_all_single
    _c10d_functional::broadcast _c10d_functional::wait_tensor
  )",
              Exact::always);
  table.allow(R"(
    c10d::allreduce c10d::allreduce_coalesced c10d::reduce c10d::reduce_scatter
    c10d::_reduce_scatter_base _c10d_functional::all_reduce
  )",
              Exact::for_integers);
}

}  // namespace samebits::bridge
