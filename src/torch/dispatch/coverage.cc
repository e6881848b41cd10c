#include "torch/dispatch/coverage.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include "torch/support/op_policy.h"

namespace samebits::bridge {
namespace {

const char* coverage_of(const c10::OperatorHandle& op) {
  const Treatment treatment(op);
  const Definition* definition = treatment.definition;
  if (treatment.leaves_memory_unwritten || treatment.exact == Exact::always ||
      treatment.exact == Exact::on_cpu)
    return "exact";
  if (definition != nullptr && (definition->kernel || definition->on_stack)) return "kernel";
  if (treatment.exact == Exact::if_composed && !op.hasKernelForDispatchKey(c10::DispatchKey::CPU))
    return "composed";
  if (definition != nullptr && definition->sparse_kernel) return "sparse";
  return treatment.exact == Exact::for_integers ? "integers" : "reported";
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
        !computes_directly(name.name) && !Treatment(*op).rewrites();
    if (!only_views && !only_calls) rows.emplace_back(c10::toString(name), coverage_of(*op));
  }
  return rows;
}

}  // namespace samebits::bridge
