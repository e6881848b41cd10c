// What samebits knows about each PyTorch op. An op that is not here lowers the verdict.
#pragma once

#include <c10/util/FunctionRef.h>

#include <string>
#include <unordered_map>

#include "torch/support/op_function.h"

namespace c10 {
class OperatorHandle;
}

namespace samebits::bridge {

// PyTorch's own kernel for the op being run.
using StockKernel = c10::function_ref<void(std::vector<c10::IValue>&)>;

// When PyTorch's own kernel is known to be portable.
enum class Exact : std::uint8_t {
  never,
  for_integers,  // on the CPU, when no argument is floating-point
  if_composed,   // on the CPU, while PyTorch has no CPU kernel and so only calls other ops
  on_cpu,
  always,  // it only moves data
};

// The types that a kernel takes for the op's first argument.
enum class DtypeSupport : std::uint8_t {
  any,
  // float32 and float64. A call in a 16-bit type is widened to float32, and its results rounded.
  floating,
  only_16_bit,
};

struct Definition {
  Kernel kernel;
  DtypeSupport dtypes = DtypeSupport::any;
  // The kernel replaces a composite op above autograd, and only calls other ops.
  bool rewrites = false;
  // For calls that PyTorch's kernel gets exactly right, and so keeps.
  Predicate is_exact;
  // Instead of `kernel`, for an op whose results are not tensors. It replaces the arguments on the
  // dispatcher's stack with the results, or returns false and leaves them.
  std::function<bool(const c10::OperatorHandle&, std::vector<c10::IValue>&, StockKernel)> on_stack;
  // For an op whose 16-bit calls may have float32 arguments too: the argument whose type each
  // result takes, or "float32". Otherwise all results take the first argument's.
  std::string result_types;
  // Arguments that a widened kernel changes, besides its destinations.
  std::string updates;
  // The part of the signature in brackets, which `define` fills in.
  std::string arguments;
};

// A signature names one or more overloads, and then the schema's argument for each parameter:
//
//   "mm bmm dot(self, mat2|tensor)"     `|` joins the names that one argument goes by
//   "sum sum.dim_IntList(self, dim?)"   `?` marks one that an overload may lack
//   "topk(self, k, dim; sorted)"        those after `;` do not matter to the result
//   "c10d::barrier(; ...)"              nor do any others, here
//
// Names are separated by spaces, and the namespace defaults to aten. A definition also serves the
// in-place and out= forms of its overloads.
class OpRegistry {
 public:
  using Definitions = std::unordered_map<std::string, Definition>;

  void define(std::string_view signature, Definition definition);
  void define(std::string_view signature, Kernel kernel);
  void define_floating(std::string_view signature, Kernel kernel);
  void define_sparse(std::string_view signature, Kernel kernel);
  void define_complex(std::string_view signature, Kernel kernel);
  void rewrite(std::string_view signature, Kernel kernel);

  // Numerics 2's kernel for ops that are defined already, with the same arguments.
  void revise(std::string_view names, const Kernel& kernel,
              std::optional<DtypeSupport> dtypes = {});

  // A name without an overload covers them all, in every form.
  void allow(std::string_view names, Exact when);

  // Declares an op of our own. Its definition must serve meta tensors too.
  void declare(std::string schema) { own_schemas.push_back(std::move(schema)); }

  Definitions dense;
  Definitions revised;  // in place of those, under numerics 2
  Definitions sparse;   // for calls with a sparse tensor
  Definitions complex;  // for dense calls with a complex tensor, number or dtype
  std::unordered_map<std::string, Exact> exact;
  std::vector<std::string> own_schemas;
};

// A file adds its ops by holding a constant of this type.
struct OpModule {
  explicit OpModule(void (*add_ops)(OpRegistry& registry));
};

const OpRegistry& op_registry();

// Composite ops that compute without the dispatcher, and so need a guard of their own.
bool computes_directly(std::string_view name);

}  // namespace samebits::bridge
