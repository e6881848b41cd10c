// all_reduce, reduce and reduce_scatter. Each rank receives one slice of every rank's tensor,
// combines those in the fixed tree, and sends the result on: the bytes of a ring, in two rounds.
#include <ATen/MemoryOverlap.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "torch/distributed/background.h"
#include "torch/distributed/group.h"
#include "torch/distributed/tree.h"
#include "torch/support/named_arguments.h"
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

using c10d::ReduceOp;
using torch::jit::Stack;

std::vector<Tensor> tensors_in(const c10::IValue& value) {
  if (value.isTensor()) return {value.toTensor()};
  std::vector<Tensor> tensors;
  for (const c10::IValue& element : value.toListRef()) {
    for (Tensor& tensor : tensors_in(element)) tensors.push_back(std::move(tensor));
  }
  return tensors;
}

// What a collective writes: "tensors" for a reduction in place, and otherwise its outputs.
std::vector<Tensor> written_by(const c10::OperatorHandle& op, const Stack& stack) {
  return tensors_in(torch::jit::last(stack, op.schema().arguments().size()).front());
}

std::shared_ptr<Group> group_of(const c10::OperatorHandle& op, Stack& stack) {
  const NamedArguments arguments(op, stack);
  return Group::of(arguments["process_group"],
                   {op.operator_name().name, written_by(op, stack).at(0).device(),
                    std::chrono::milliseconds(arguments.value_or("timeout", -1).toInt())});
}

class Reducer {
 public:
  Reducer(std::shared_ptr<Group> group, const ReduceOp& op, const std::string& name)
      : group_(std::move(group)) {
    switch (op.op_) {
      case ReduceOp::SUM: break;
      case ReduceOp::AVG: how_ = Combine::mean; break;
      case ReduceOp::PRODUCT: how_ = Combine::product; break;
      case ReduceOp::MIN: how_ = Combine::minimum; break;
      case ReduceOp::MAX: how_ = Combine::maximum; break;
      case ReduceOp::PREMUL_SUM:
        factor_ = c10::dynamic_intrusive_pointer_cast<Factor>(op.supplement_);
        TORCH_CHECK(factor_, name, ": PREMUL_SUM needs a factor");
        break;
      default: TORCH_CHECK_VALUE(false, name, ": a bitwise reduction needs integers");
    }
  }

  // Only the root's tensor changes.
  void reduce(const Tensor& tensor, int root) const {
    if (tensor.numel() == 0) return;
    const Tensor flat = terms(tensor);
    Reduction reduction = reduction_of(slices_of(flat, group_->size()), flat);
    const bool receives = root == kEveryRank || root == group_->rank();
    const Tensor& own = reduction.terms[0][group_->rank()];
    reduction.total = receives ? own : own.new_empty(own.sizes());
    reduction.whole = flat;
    reduction.root = root;
    group_->reduce(reduction);
    if (receives && !flat.is_alias_of(tensor)) tensor.copy_(flat.view(tensor.sizes()));
  }

  // `inputs` has one tensor for each rank, or one for all.
  void reduce_scatter(const Tensor& output, at::TensorList inputs) const {
    std::vector<Tensor> flats;
    bool is_direct = output.is_contiguous();
    for (const Tensor& input : inputs) {
      flats.push_back(terms(input));
      is_direct = is_direct && !output.is_alias_of(input);
    }
    Reduction reduction = flats.size() == 1
                              ? reduction_of(slices_of(flats[0], group_->size()), flats[0])
                              : reduction_of(flats, {});
    reduction.total = is_direct ? output.view(-1) : output.new_empty({output.numel()});
    group_->reduce(reduction);
    if (!is_direct) output.copy_(reduction.total.view(output.sizes()));
  }

 private:
  using Factor = c10d::NCCLPreMulSumSupplement;

  Tensor terms(const Tensor& tensor) const {
    Tensor flat = tensor.resolve_neg().contiguous().view(-1);
    if (!factor_) return flat;
    const Tensor& given = factor_->tensor_factor;
    return given.defined() ? flat.mul(given.reshape({})) : flat.mul(factor_->double_factor);
  }

  Reduction reduction_of(std::vector<Tensor> slices, Tensor joined) const {
    Reduction reduction{how_, {}, {std::move(slices)}, std::move(joined)};
    for (int rank = 0; rank < group_->size(); ++rank) reduction.nodes.push_back({Node{rank, 1}});
    return reduction;
  }

  std::shared_ptr<Group> group_;
  Combine how_ = Combine::sum;
  c10::intrusive_ptr<Factor> factor_;
};

enum class Kind : std::uint8_t { all_reduce, reduce, scatter_list, scatter_tensor };

bool is_usual_float(const Tensor& tensor) {
  const at::ScalarType type = tensor.scalar_type();
  return tensor.layout() == at::kStrided && !tensor.is_nested() &&
         (type == at::kFloat || type == at::kDouble || type == at::kHalf || type == at::kBFloat16);
}

// Checked before anything is sent, so that the caller gets the error and the group stays usable.
void check_scatter(const std::string& name, const Group& group, const Tensor& output,
                   at::TensorList inputs, Kind kind) {
  for (const Tensor& input : inputs) {
    TORCH_CHECK_TYPE(input.scalar_type() == output.scalar_type(), name, ": the input is ",
                     input.scalar_type(), ", but the output is ", output.scalar_type());
  }
  const bool is_list = kind == Kind::scatter_list;
  TORCH_CHECK_VALUE(!is_list || std::ssize(inputs) == group.size(), name, ": ", group.size(),
                    " ranks need as many inputs, not ", inputs.size());
  const std::int64_t given = inputs[is_list ? group.rank() : 0].numel();
  const std::int64_t needed = output.numel() * (is_list ? 1 : group.size());
  TORCH_CHECK_VALUE(given == needed, name, ": this output needs an input of ", needed,
                    " elements, not ", given);
}

// `coalesced` ops reduce each of their tensors. The others have a list for several devices in one
// process, which PyTorch has dropped for all backends but Gloo.
bool start_reduction(const c10::OperatorHandle& op, Stack& stack, Kind kind, bool coalesced,
                     const char* input_name) {
  const std::string& name = op.operator_name().name;
  const NamedArguments arguments(op, stack);
  const bool scatters = kind == Kind::scatter_list || kind == Kind::scatter_tensor;
  const std::vector<Tensor> outputs = written_by(op, stack);
  const std::vector<Tensor> inputs = tensors_in(arguments[input_name]);
  const auto fits = [&](const Tensor& tensor) {
    return is_usual_float(tensor) && tensor.device() == outputs[0].device();
  };
  if (outputs.empty() || (outputs.size() > 1 && !coalesced) ||
      (kind != Kind::scatter_list && inputs.size() != outputs.size()) ||
      !std::all_of(outputs.begin(), outputs.end(), fits) ||
      !std::all_of(inputs.begin(), inputs.end(), fits)) {
    return false;
  }
  const std::shared_ptr<Group> group = group_of(op, stack);
  if (group == nullptr) return false;
  const std::int64_t root = arguments.value_or("root_rank", kEveryRank).toInt();
  TORCH_CHECK_VALUE(kind != Kind::reduce || (root >= 0 && root < group->size()), name,
                    ": there is no rank ", root, " among ", group->size());
  const auto inputs_of = [kind](const std::vector<Tensor>& all, std::size_t output) {
    return kind == Kind::scatter_list ? at::TensorList(all) : at::TensorList(all[output]);
  };
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    at::assert_no_internal_overlap(outputs[i]);
    if (scatters) check_scatter(name, *group, outputs[i], inputs_of(inputs, i), kind);
  }
  const Reducer reducer(group, *arguments["reduce_op"].toCustomClass<ReduceOp>(), name);
  const auto body = [=] {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      scatters ? reducer.reduce_scatter(outputs[i], inputs_of(inputs, i))
               : reducer.reduce(outputs[i], static_cast<int>(root));
    }
  };
  c10::IValue work =
      group->start(body, inputs, outputs, arguments.value_or("async_op", true).toBool());
  // An op with two results gives its first argument back.
  torch::jit::drop(stack, op.schema().arguments().size() + 1 - op.schema().returns().size());
  stack.push_back(std::move(work));
  return true;
}

// Integers add to the same in any order.
bool reduces_integers(const std::vector<Tensor>& tensors) {
  return std::all_of(tensors.begin(), tensors.end(), [](const Tensor& tensor) {
    return at::isIntegralType(tensor.scalar_type(), true);
  });
}

// A barrier promises that the collectives before it have ended.
bool barrier_after_reductions(const c10::OperatorHandle& op, Stack& stack, StockKernel stock) {
  const std::shared_ptr<Group> group = group_of(op, stack);
  stock(stack);
  if (group != nullptr) stack.back() = group->after_pending(stack.back());
  return true;
}

const OpModule kRankReductionOps([](OpRegistry& registry) {
  const auto define = [&](std::string_view signature, Kind kind, bool coalesced,
                          const char* input_name) {
    const auto run = [=](const c10::OperatorHandle& op, Stack& stack, StockKernel /*stock*/) {
      return start_reduction(op, stack, kind, coalesced, input_name);
    };
    registry.define(signature, {.is_exact = reduces_integers, .on_stack = run});
  };
  define("c10d::allreduce_(tensors; ...)", Kind::all_reduce, false, "tensors");
  define("c10d::allreduce_coalesced_(tensors; ...)", Kind::all_reduce, true, "tensors");
  define("c10d::reduce_(tensors; ...)", Kind::reduce, false, "tensors");
  define("c10d::reduce_scatter_(output_tensors; ...)", Kind::scatter_list, false, "input_tensors");
  define("c10d::_reduce_scatter_base_(output_tensor; ...)", Kind::scatter_tensor, false,
         "input_tensor");
  define("c10d::reduce_scatter_tensor_coalesced_(outputs; ...)", Kind::scatter_tensor, true,
         "inputs");
  registry.define("c10d::barrier(; ...)", {.is_exact = [] { return !transfers_are_pending(); },
                                           .on_stack = barrier_after_reductions});
});

}  // namespace
}  // namespace samebits::bridge
