#include "torch/table.h"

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

}  // namespace

void Table::define(std::string_view overloads, const Definition& definition) {
  for (const std::string& name : qualified_names(overloads)) {
    TORCH_INTERNAL_ASSERT(definitions.emplace(name, definition).second, name, " is defined twice");
  }
}

void Table::allow(std::string_view names, Exact when) {
  for (const std::string& name : qualified_names(names)) {
    TORCH_INTERNAL_ASSERT(exact.emplace(name, when).second, name, " is listed twice");
  }
}

const Table& table() {
  // Never destroyed: ops may run while the process exits.
  static const Table* const instance = [] {
    auto* table = new Table;
    for (auto* add : {add_attention, add_convolution, add_exact_ops, add_indexing, add_losses,
                      add_matmul, add_normalization, add_pointwise, add_pooling, add_random,
                      add_recurrent, add_reductions, add_resizing}) {
      add(*table);
    }
    return table;
  }();
  return *instance;
}

}  // namespace samebits::bridge
