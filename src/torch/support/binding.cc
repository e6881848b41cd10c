#include "torch/support/binding.h"

#include <ATen/core/function_schema.h>

#include <algorithm>

namespace samebits::bridge {
namespace {

std::vector<std::string_view> words_of(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> words;
  for (std::size_t end = 0, start = 0;
       (start = text.find_first_not_of(separators, end)) != text.npos;) {
    end = std::min(text.find_first_of(separators, start), text.size());
    words.push_back(text.substr(start, end - start));
  }
  return words;
}

int position_of(const c10::FunctionSchema& schema, std::string_view alternatives) {
  for (const std::string_view name : words_of(alternatives, "|?")) {
    if (const std::optional<int> found = schema.argumentIndexWithName(name)) return *found;
  }
  return kAbsent;
}

SchemaTypes types_of(const c10::Type& type) {
  using enum c10::TypeKind;
  switch (type.kind()) {
    case OptionalType: return schema::kNone | types_of(*type.containedType(0));
    case TensorType: return schema::kTensor;
    case BoolType: return schema::kBool;
    case IntType:
    case SymIntType: return schema::kInt;
    case FloatType:
    case NumberType: return schema::kNumber;
    case StringType: return schema::kString;
    case ScalarTypeType: return schema::kDtype;
    case GeneratorType: return schema::kGenerator;
    case ListType: break;
    default: return schema::kOther;
  }
  if (type.containedType(0)->kind() == FloatType) return schema::kNumberList;
  switch (types_of(*type.containedType(0))) {
    case schema::kTensor:
    case schema::kTensor | schema::kNone: return schema::kTensorList;
    case schema::kBool: return schema::kBoolList;
    case schema::kInt: return schema::kIntList;
    default: return schema::kOther;
  }
}

}  // namespace

Binding::Binding(const Definition& definition, const c10::FunctionSchema& schema)
    : definition(definition) {
  const std::string_view arguments = definition.arguments;
  const std::size_t semicolon = std::min(arguments.find(';'), arguments.size());
  // A renamed argument is both missing and unknown, and the last mismatch is the one that is kept.
  for (const std::string_view name : words_of(arguments.substr(0, semicolon), ", ")) {
    positions_.push_back(position_of(schema, name));
  }
  bind_the_rest(schema, arguments.substr(semicolon));
  result_types = positions_of(schema, definition.result_types);
  updates = positions_of(schema, definition.updates);
  bind_parameters(schema, arguments.substr(0, semicolon));
}

void Binding::bind_parameters(const c10::FunctionSchema& schema, std::string_view names) {
  const std::vector<std::string_view> words = words_of(names, ", ");
  const auto& for_kernel = definition.kernel.accepted();
  const auto& for_predicate = definition.is_exact.accepted();
  TORCH_INTERNAL_ASSERT(words.size() == std::max(for_kernel.size(), for_predicate.size()),
                        schema.name(), ": its parameters are not those of (", names, ")");
  for (std::size_t i = 0; i < words.size(); ++i) {
    const SchemaTypes accepted = (i < for_kernel.size() ? for_kernel[i] : ~0U) &
                                 (i < for_predicate.size() ? for_predicate[i] : ~0U);
    if (positions_[i] == kAbsent) {
      if (words[i].ends_with('?') && (accepted & schema::kNone) != 0) continue;
      mismatch_ = c10::str("it has no argument `", words[i], "`");
    } else if (const c10::Argument& argument = schema.arguments()[positions_[i]];
               (types_of(*argument.real_type()) & ~accepted) != 0) {
      mismatch_ = c10::str("`", argument.name(), "` is of type ", argument.real_type()->str());
    }
  }
}

void Binding::bind_the_rest(const c10::FunctionSchema& schema, std::string_view ignored) {
  if (ignored.ends_with("...")) return;
  std::vector<int> known = positions_;
  for (const std::string_view name : words_of(ignored, ";, ")) {
    known.push_back(position_of(schema, name));
  }
  for (int position = 0; position < std::ssize(schema.arguments()); ++position) {
    const c10::Argument& argument = schema.arguments()[position];
    if (argument.is_out() || std::ranges::count(known, position) > 0) continue;
    if (const std::optional<c10::IValue>& value = argument.default_value()) {
      unknown_.push_back({position, argument.name(), *value});
    } else {
      mismatch_ = c10::str("it has a new argument `", argument.name(), "`");
    }
  }
}

std::vector<int> Binding::positions_of(const c10::FunctionSchema& schema, std::string_view names) {
  std::vector<int> positions;
  for (const std::string_view name : words_of(names, " ")) {
    positions.push_back(position_of(schema, name));
    if (positions.back() == kAbsent && name != "float32") {
      mismatch_ = c10::str("it has no argument `", name, "`");
    }
  }
  return positions;
}

std::optional<Declined> Binding::objection(c10::ArrayRef<c10::IValue> arguments) const {
  if (!mismatch_.empty()) return Declined{"this PyTorch: " + mismatch_};
  for (const UnknownArgument& unknown : unknown_) {
    const c10::IValue& value = arguments[unknown.position];
    if (value.isTensor() ? value.toTensor().defined() : value != unknown.default_value) {
      return Declined{"the argument `" + unknown.name + "`"};
    }
  }
  return std::nullopt;
}

}  // namespace samebits::bridge
