// What samebits knows about each PyTorch op. An op that is not here lowers the verdict.
#pragma once

#include <c10/util/FunctionRef.h>

#include <string>
#include <unordered_map>

#include "torch/support/call.h"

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

// The first argument's types that a kernel takes. It saves the cost of a Declined, and lets the
// verdict name the type.
enum class Takes : std::uint8_t {
  float32,
  // float32 and float64. A call in a 16-bit type is widened to float32, and its results rounded.
  floating,
  only_16_bit,
  any,
};

inline constexpr int kKeepsFloat32 = -1;

struct Definition {
  Kernel kernel;
  Takes takes = Takes::float32;
  // The kernel replaces a composite op above autograd, and only calls other ops.
  bool rewrites = false;
  // For calls that PyTorch's kernel gets exactly right, and so keeps.
  bool (*is_exact)(const Call&) = nullptr;
  // The kernel is also given calls with sparse tensors.
  bool takes_sparse = false;
  // Instead of `kernel`, for an op whose results are not tensors. It replaces the arguments on the
  // dispatcher's stack with the results, or returns false and leaves them.
  std::function<bool(const c10::OperatorHandle&, std::vector<c10::IValue>&, StockKernel)> on_stack;
  // Instead of `kernel`, for calls with sparse tensors.
  Kernel sparse_kernel;
  // For an op whose 16-bit calls may have float32 arguments too: the argument whose type each
  // result takes, or kKeepsFloat32. Otherwise all results take the first argument's.
  std::vector<int> result_types;
  // Arguments that a widened kernel changes, besides its destinations.
  std::vector<int> updates;
};

// Lists of names are separated by spaces, and the namespace defaults to aten.
class Table {
 public:
  // Each name is one overload. The definition also serves its in-place and out= forms.
  void define(std::string_view overloads, const Definition& definition);
  void define(std::string_view overloads, Kernel kernel, Takes takes = Takes::float32) {
    define(overloads, {std::move(kernel), takes});
  }
  void define_floating(std::string_view overloads, Kernel kernel) {
    define(overloads, std::move(kernel), Takes::floating);
  }
  void define_any(std::string_view overloads, Kernel kernel) {
    define(overloads, std::move(kernel), Takes::any);
  }
  // Follows the overloads' dense definitions, if they have any.
  void define_sparse(std::string_view overloads, const Kernel& kernel);
  void rewrite(std::string_view overloads, Kernel kernel) {
    define(overloads, {std::move(kernel), Takes::any, true});
  }

  // A name without an overload covers them all, in every form.
  void allow(std::string_view names, Exact when);

  // An op of our own, whose kernel serves both CPU and meta tensors.
  void add_op(std::string schema, Kernel kernel) {
    own_ops.emplace_back(std::move(schema), std::move(kernel));
  }

  std::unordered_map<std::string, Definition> definitions;
  std::unordered_map<std::string, Exact> exact;
  std::vector<std::pair<std::string, Kernel>> own_ops;
};

const Table& table();

// Composite ops that compute without the dispatcher, and so need a guard of their own.
bool computes_directly(std::string_view name);

}  // namespace samebits::bridge
