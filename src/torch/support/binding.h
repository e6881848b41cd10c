// A definition, checked against the schema that the running PyTorch has for its op.
//
// Binding finds each argument that the signature names, and checks that its type suits the
// parameter. It fails if the schema has another argument, unless that has a default: then the calls
// that leave it alone are still served.
#pragma once

#include "torch/support/op_registry.h"

namespace c10 {
struct FunctionSchema;
}

namespace samebits::bridge {

class Binding {
 public:
  Binding(const Definition& definition, const c10::FunctionSchema& schema);

  // Empty if the definition fits the schema. Otherwise, what PyTorch has changed.
  const std::string& mismatch() const { return mismatch_; }

  // Why the definition does not apply: a mismatch, or a value for an argument that we do not know.
  std::optional<Declined> objection(c10::ArrayRef<c10::IValue> arguments) const;

  // Both need a call without an objection.
  Results run(const Call& call) const { return definition.kernel.run({call, positions_.data()}); }
  bool is_exact(const Call& call) const {
    return definition.is_exact.run({call, positions_.data()});
  }

  const Definition& definition;
  // The positions of the arguments that the definition lists. kAbsent stands for "float32".
  std::vector<int> result_types;
  std::vector<int> updates;

 private:
  struct UnknownArgument {
    int position;
    std::string name;
    c10::IValue default_value;
  };

  void bind_parameters(const c10::FunctionSchema& schema, std::string_view names);
  void bind_the_rest(const c10::FunctionSchema& schema, std::string_view ignored);
  std::vector<int> positions_of(const c10::FunctionSchema& schema, std::string_view names);

  std::vector<int> positions_;
  std::vector<UnknownArgument> unknown_;
  std::string mismatch_;
};

}  // namespace samebits::bridge
