#include "torch/support/op_registry.h"

#include <sstream>

namespace samebits::bridge {
namespace {

std::vector<std::string> qualified_names(std::string_view list) {
  std::vector<std::string> names;
  std::istringstream words{std::string(list)};
  for (std::string name; words >> name;) {
    names.push_back(name.find("::") == std::string::npos ? "aten::" + name : name);
  }
  return names;
}

void insert(OpRegistry::Definitions& into, std::string_view signature, Definition definition) {
  const std::size_t bracket = signature.find('(');
  TORCH_INTERNAL_ASSERT(bracket != signature.npos && signature.ends_with(')'), signature);
  definition.arguments = signature.substr(bracket + 1, signature.size() - bracket - 2);
  for (const std::string& name : qualified_names(signature.substr(0, bracket))) {
    TORCH_INTERNAL_ASSERT(into.emplace(name, definition).second, name, " is defined twice");
  }
}

std::vector<void (*)(OpRegistry&)>& op_modules() {
  static std::vector<void (*)(OpRegistry&)> modules;
  return modules;
}

}  // namespace

void OpRegistry::define(std::string_view signature, Definition definition) {
  insert(dense, signature, std::move(definition));
}

void OpRegistry::define(std::string_view signature, Kernel kernel) {
  insert(dense, signature, {.kernel = std::move(kernel)});
}

void OpRegistry::define_floating(std::string_view signature, Kernel kernel) {
  insert(dense, signature, {.kernel = std::move(kernel), .dtypes = DtypeSupport::floating});
}

void OpRegistry::define_sparse(std::string_view signature, Kernel kernel) {
  insert(sparse, signature, {.kernel = std::move(kernel)});
}

void OpRegistry::define_complex(std::string_view signature, Kernel kernel) {
  insert(complex, signature, {.kernel = std::move(kernel)});
}

void OpRegistry::rewrite(std::string_view signature, Kernel kernel) {
  insert(dense, signature, {.kernel = std::move(kernel), .rewrites = true});
}

void OpRegistry::revise(std::string_view names, const Kernel& kernel,
                        std::optional<DtypeSupport> dtypes) {
  for (const std::string& name : qualified_names(names)) {
    Definition& definition = revised[name] = dense.at(name);
    definition.kernel = kernel;
    definition.dtypes = dtypes.value_or(definition.dtypes);
  }
}

void OpRegistry::allow(std::string_view names, Exact when) {
  for (const std::string& name : qualified_names(names)) {
    TORCH_INTERNAL_ASSERT(exact.emplace(name, when).second, name, " is listed twice");
  }
}

OpModule::OpModule(void (*add_ops)(OpRegistry&)) { op_modules().push_back(add_ops); }

const OpRegistry& op_registry() {
  // Never destroyed: ops may run while the process exits.
  static const OpRegistry* const instance = [] {
    auto* registry = new OpRegistry;
    for (auto* add_ops : op_modules()) add_ops(*registry);
    return registry;
  }();
  return *instance;
}

bool computes_directly(std::string_view name) {
  constexpr std::string_view kPrefixes[] = {
      "aten::_choose_qparams", "aten::_rowwise_prune", "aten::_saturate_weight_to_fp16",
      "aten::_sobol_engine",   "aten::_wrapped_",      "aten::choose_qparams",
      "aten::fbgemm_",         "aten::quantized_gru",  "aten::quantized_lstm",
      "aten::quantized_rnn",   "aten::_thnn_",         "aten::_test_"};
  return std::any_of(std::begin(kPrefixes), std::end(kPrefixes),
                     [&](std::string_view prefix) { return name.starts_with(prefix); });
}

}  // namespace samebits::bridge
