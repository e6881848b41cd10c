#include "torch/support/op_registry.h"

#include <sstream>

namespace samebits::bridge {

// One for each file in kernels/.
void add_attention(Table& table);
void add_convolution(Table& table);
void add_ctc(Table& table);
void add_distances(Table& table);
void add_embedding_bags(Table& table);
void add_exact_ops(Table& table);
void add_factorizations(Table& table);
void add_flash_attention(Table& table);
void add_grids(Table& table);
void add_indexing(Table& table);
void add_layout_choices(Table& table);
void add_likelihoods(Table& table);
void add_losses(Table& table);
void add_margin_losses(Table& table);
void add_matmul(Table& table);
void add_normalization(Table& table);
void add_optimizers(Table& table);
void add_pointwise(Table& table);
void add_pooling(Table& table);
void add_random(Table& table);
void add_recurrent(Table& table);
void add_reductions(Table& table);
void add_regions(Table& table);
void add_resizing(Table& table);
void add_samplers(Table& table);
void add_scattering(Table& table);
void add_searching(Table& table);
void add_solvers(Table& table);
void add_sorting(Table& table);
void add_sparse(Table& table);
void add_spectra(Table& table);
void add_special_functions(Table& table);
void add_suppression(Table& table);
void add_tracing_ops(Table& table);
void add_vision_codecs(Table& table);
// From the folders of the same names.
void add_accelerator(Table& table);
void add_collectives(Table& table);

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

void Table::define_sparse(std::string_view overloads, const Kernel& kernel) {
  for (const std::string& name : qualified_names(overloads)) {
    Definition& definition = definitions[name];
    TORCH_INTERNAL_ASSERT(!definition.sparse_kernel, name, " is defined twice");
    definition.takes_sparse = true;
    definition.sparse_kernel = kernel;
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
    for (auto* add : {add_attention,      add_convolution,     add_ctc,
                      add_distances,      add_embedding_bags,  add_exact_ops,
                      add_factorizations, add_flash_attention, add_grids,
                      add_indexing,       add_layout_choices,  add_likelihoods,
                      add_losses,         add_margin_losses,   add_matmul,
                      add_normalization,  add_optimizers,      add_pointwise,
                      add_pooling,        add_random,          add_recurrent,
                      add_reductions,     add_regions,         add_resizing,
                      add_samplers,       add_scattering,      add_searching,
                      add_solvers,        add_sorting,         add_special_functions,
                      add_spectra,        add_sparse,          add_suppression,
                      add_tracing_ops,    add_vision_codecs,   add_accelerator,
                      add_collectives}) {
      add(*table);
    }
    return table;
  }();
  return *instance;
}

}  // namespace samebits::bridge
