// Ops that only ask or check, and the forms that torch.export leaves in a graph.
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

const OpModule kTracingOps([](OpRegistry& registry) {
  // A query that takes no tensor needs no entry.
  registry.allow("_fused_sdp_choice _nested_tensor_from_mask_left_aligned", Exact::always);

  registry.allow(R"(
    _functional_assert_async _functional_assert_scalar _functional_sym_constrain_range
    _functional_sym_constrain_range_for_size _make_dep_token _reshape_alias_copy sym_constrain_range
    sym_constrain_range_for_size export::access_subclass_inner_tensor
  )",
                 Exact::always);

  // Each copies what its op would change, and then calls that op.
  registry.allow(R"(
    _batch_norm_with_update_functional _native_batch_norm_legit_functional
    rrelu_with_noise_functional
  )",
                 Exact::if_composed);
});

}  // namespace
}  // namespace samebits::bridge
