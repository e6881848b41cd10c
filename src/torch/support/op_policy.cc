#include "torch/support/op_policy.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include "torch/support/numerics.h"
#include "torch/support/zero_init.h"

namespace samebits::bridge {
namespace {

bool is_in_place_name(std::string_view name) {
  return name.ends_with('_') && !name.ends_with("__");
}

std::string base_name(const c10::FunctionSchema& schema) {
  const std::string& name = schema.name();
  return is_in_place_name(name) ? name.substr(0, name.size() - 1) : name;
}

// The same for an overload's functional, in-place and out= forms.
std::string signature(const c10::FunctionSchema& schema) {
  std::string text = base_name(schema);
  for (const c10::Argument& argument : schema.arguments()) {
    if (!argument.is_out()) text += ' ' + argument.type()->str();
  }
  return text;
}

bool contains(const c10::Type& type, bool (*matches)(c10::TypeKind)) {
  return matches(type.kind()) ||
         std::ranges::any_of(type.containedTypes(),
                             [&](const c10::TypePtr& part) { return contains(*part, matches); });
}

bool is_tensor_kind(c10::TypeKind kind) { return kind == c10::TypeKind::TensorType; }

// A tensor, a floating-point number, or an object that may hold one.
bool is_inexact_kind(c10::TypeKind kind) {
  using enum c10::TypeKind;
  constexpr c10::TypeKind kExact[] = {BoolType,     SymBoolType,   IntType,       SymIntType,
                                      StringType,   DeviceObjType, StreamObjType, NoneType,
                                      OptionalType, ListType,      TupleType,     DictType};
  return std::ranges::find(kExact, kind) == std::end(kExact);
}

// Such as a capability query, or a wait for a stream.
bool has_no_numeric_data(const c10::FunctionSchema& schema) {
  const auto is_inexact = [](const c10::Argument& argument) {
    return contains(*argument.type(), is_inexact_kind);
  };
  return !schema.is_vararg() && !schema.is_varret() &&
         std::ranges::none_of(schema.arguments(), is_inexact) &&
         std::ranges::none_of(schema.returns(), is_inexact);
}

// Empty for an overload that this version of PyTorch lacks.
std::optional<c10::OperatorHandle> find_overload(const std::string& name) {
  const std::size_t dot = name.find('.');
  return c10::Dispatcher::singleton().findSchema(
      {name.substr(0, dot), dot == std::string::npos ? "" : name.substr(dot + 1)});
}

std::shared_ptr<const Binding> bind(const Definition& definition,
                                    const c10::FunctionSchema& schema) {
  auto binding = std::make_shared<const Binding>(definition, schema);
  if (!binding->mismatch().empty()) {
    std::fprintf(stderr,
                 "samebits: this PyTorch has changed %s: %s. Calls to it will lower the verdict\n",
                 c10::toString(schema.operator_name()).c_str(), binding->mismatch().c_str());
  }
  return binding;
}

class BindingIndex {
 public:
  explicit BindingIndex(const OpRegistry::Definitions& definitions) : definitions_(definitions) {
    for (const auto& [name, definition] : definitions) {
      if (const auto op = find_overload(name)) {
        by_signature_.emplace(signature(op->schema()), bind(definition, op->schema()));
      }
    }
  }

  std::shared_ptr<const Binding> find(const c10::FunctionSchema& schema,
                                      const std::string& key) const {
    if (const auto found = by_signature_.find(key); found != by_signature_.end()) {
      return found->second;
    }
    // Another library's op may be registered after the index was built.
    if (schema.name().starts_with("aten::") || !schema.overload_name().empty()) return nullptr;
    const auto named = definitions_.find(schema.name());
    return named == definitions_.end() ? nullptr : bind(named->second, schema);
  }

 private:
  const OpRegistry::Definitions& definitions_;
  std::unordered_map<std::string, std::shared_ptr<const Binding>> by_signature_;
};

auto* index_exact_overloads() {
  auto* index = new std::unordered_map<std::string, Exact>;
  for (const auto& [name, exact] : op_registry().exact) {
    if (name.find('.') == std::string::npos) continue;
    if (const auto op = find_overload(name)) index->emplace(signature(op->schema()), exact);
  }
  return index;
}

}  // namespace

OpPolicy::OpPolicy(const c10::OperatorHandle& op) {
  static const auto* const dense_index = new BindingIndex(op_registry().dense);
  static const auto* const revised_index = new BindingIndex(op_registry().revised);
  static const auto* const sparse_index = new BindingIndex(op_registry().sparse);
  static const auto* const complex_index = new BindingIndex(op_registry().complex);
  static const auto* const exact_overloads = index_exact_overloads();
  const c10::FunctionSchema& schema = op.schema();
  is_aten = schema.name().starts_with("aten::");
  is_override =
      schema.name().starts_with("_native::") || schema.name().starts_with("_native_aot::");
  if (is_override) exact = Exact::for_integers;
  // A primitive's kernel is a Python function that calls ATen's ops.
  if (schema.name().starts_with("prims::") || has_no_numeric_data(schema)) exact = Exact::always;
  is_collective = schema.name().find("c10d") < schema.name().find("::");
  leaves_memory_unwritten = bridge::leaves_memory_unwritten(schema.name());
  for (const c10::Argument& argument : schema.arguments()) {
    outs += argument.is_out() ? 1 : 0;
    takes_tensors = takes_tensors || contains(*argument.type(), is_tensor_kind);
    c10::TypePtr type = argument.real_type();
    if (type->kind() == c10::TypeKind::OptionalType) type = type->containedType(0);
    if (type->kind() == c10::TypeKind::ScalarTypeType && arguments < 64) {
      dtype_arguments |= std::uint64_t{1} << arguments;
    }
    if (type->kind() == c10::TypeKind::GeneratorType) generator_argument = arguments;
    ++arguments;
  }
  if (is_in_place_name(schema.name())) form = Form::in_place;
  if (outs > 0) form = Form::out;

  const std::string key = signature(schema);
  if (numerics_version >= 2) dense = revised_index->find(schema, key);
  if (dense == nullptr) dense = dense_index->find(schema, key);
  sparse = sparse_index->find(schema, key);
  complex = complex_index->find(schema, key);
  const auto& exact_ops = op_registry().exact;
  if (const auto found = exact_ops.find(base_name(schema)); found != exact_ops.end()) {
    exact = found->second;
  }
  if (const auto found = exact_overloads->find(key); found != exact_overloads->end()) {
    exact = found->second;
  }
}

}  // namespace samebits::bridge
