#include "torch/dispatch/coverage.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include "torch/support/op_policy.h"

namespace samebits::bridge {
namespace {

const char* coverage_of(const c10::OperatorHandle& op) {
  const OpPolicy policy(op);
  const Definition* definition = policy.dense ? &policy.dense->definition : nullptr;
  if (policy.leaves_memory_unwritten || policy.exact == Exact::always ||
      policy.exact == Exact::on_cpu)
    return "exact";
  if (definition != nullptr && (definition->kernel || definition->on_stack)) return "kernel";
  if (policy.exact == Exact::if_composed && !op.hasKernelForDispatchKey(c10::DispatchKey::CPU))
    return "composed";
  if (policy.sparse != nullptr) return "sparse";
  return policy.exact == Exact::for_integers ? "integers" : "reported";
}

}  // namespace

std::vector<std::pair<std::string, std::string>> coverage() {
  std::vector<std::pair<std::string, std::string>> rows;
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (!op.has_value() || !name.name.starts_with("aten::")) continue;
    const auto& results = op->schema().returns();
    const bool only_views =
        !op->schema().is_mutable() && !results.empty() && results[0].alias_info() != nullptr;
    const bool only_calls =
        op->hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) &&
        !computes_directly(name.name) && !OpPolicy(*op).rewrites();
    if (!only_views && !only_calls) rows.emplace_back(c10::toString(name), coverage_of(*op));
  }
  return rows;
}

}  // namespace samebits::bridge
