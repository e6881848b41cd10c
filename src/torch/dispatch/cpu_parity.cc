#include "torch/dispatch/cpu_parity.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>
#include <ATen/native/TypeProperties.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>

#include "torch/gpu/generators.h"
#include "torch/gpu/graphs.h"
#include "torch/gpu/runtime.h"
#include "torch/session/random_stream.h"
#include "torch/support/named_arguments.h"
#include "torch/support/tensors.h"
#include "torch/support/thread_mode.h"

namespace samebits::bridge {
namespace {

// Integers are drawn on the host, by the CPU's kernel and in its order. From pinned memory, their
// copy makes the host wait for nothing.
void draw_on_host(const c10::OperatorHandle& op, const OpPolicy& policy, torch::jit::Stack& stack) {
  const auto given =
      policy.arguments_on(stack)[policy.generator_argument].toOptional<at::Generator>();
  torch::jit::Stack arguments = torch::jit::last(stack, policy.arguments).vec();
  torch::jit::drop(stack, policy.arguments);
  const int written = policy.form == Form::out ? policy.arguments - 1 : 0;
  const Tensor target = std::move(arguments[written]).toTensor();
  // A graph keeps this, so it holds no tensor.
  const auto numbers = [op, arguments, written, slot = policy.generator_argument,
                        sizes = target.sizes().vec(),
                        type = target.scalar_type()](const at::Generator& generator) {
    torch::jit::Stack call = arguments;
    call[written] = at::empty(sizes, at::dtype(type).pinned_memory(true));
    call[slot] = generator;
    run_as_on_cpu(op, call);
    return call.back().toTensor();
  };
  const Unobserved unobserved;
  Tensor drawn;
  if (GraphDraws* graph = GraphDraws::capturing_on(target.device())) {
    // This draw only checks the arguments, and finds the sizes.
    drawn = allocate(target, numbers(at::detail::createCPUGenerator()).sizes());
    const void* address = graph->add_numbers(given, numbers).const_data_ptr();
    DeviceScope::gpu()->copy_indirectly(drawn.mutable_data_ptr(),
                                        static_cast<const uint64_t*>(address),
                                        static_cast<int64_t>(drawn.nbytes()));
  } else {
    with_generator_for(target.device(), given, [&](const std::optional<at::Generator>& generator) {
      drawn = numbers(generator_or_callers(generator));
    });
  }
  at::native::resize_output(target, drawn.sizes());
  stack.emplace_back(target.copy_(drawn, /*non_blocking=*/true));
}

// The source, with each element replaced by the last of its line that has the same index. In
// whatever order they are then written, the result is the CPU's.
Tensor with_last_duplicates(const Tensor& index, int dim, std::int64_t destinations,
                            const Tensor& source) {
  Tensor distinct = index.to(at::kLong);
  for (int d = 0; d < index.dim(); ++d) {
    if (d != dim && index.stride(d) == 0) distinct = distinct.narrow(d, 0, 1);
  }
  Sizes sizes(index.dim(), 1);
  sizes[dim] = index.size(dim);
  const Tensor positions = at::arange(index.size(dim), distinct.options()).view(sizes);
  sizes.assign(distinct.sizes().begin(), distinct.sizes().end());
  sizes[dim] = destinations;
  const Tensor last = distinct.new_zeros(sizes).scatter_reduce_(
      dim, distinct, positions.expand_as(distinct), "amax");
  return source.gather(dim, last.gather(dim, distinct).expand_as(index));
}

bool scatter_in_order(const NamedArguments& arguments, StockKernel stock,
                      torch::jit::Stack& stack) {
  // In its deterministic mode PyTorch would call index_put, which would come back here.
  const Unobserved unobserved;
  const Tensor& self = arguments["self"].toTensor();
  const Tensor& index = arguments["index"].toTensor();
  if (arguments.has("src") && index.numel() > 1) {
    const Tensor& source = arguments["src"].toTensor();
    const std::int64_t given_dim = arguments["dim"].toInt();
    const std::int64_t rank = index.dim();
    if (given_dim < -rank || given_dim >= rank) return false;
    const auto dim = static_cast<int>((given_dim + rank) % rank);
    const bool is_index = index.scalar_type() == at::kLong || index.scalar_type() == at::kInt;
    if (!is_index || source.dim() != rank || std::max<std::int64_t>(self.dim(), 1) != rank) {
      return false;
    }
    if (index.size(dim) > source.size(dim)) return false;
    if (index.size(dim) > 1) {
      arguments["src"] =
          with_last_duplicates(index, dim, self.dim() == 0 ? 1 : self.size(dim), source);
    }
  }
  stock(stack);
  return true;
}

}  // namespace

bool run_with_cpu_parity(const c10::OperatorHandle& op, const OpPolicy& policy, StockKernel stock,
                         torch::jit::Stack& stack) {
  if (policy.generator_argument >= 0 && policy.form != Form::functional) {
    draw_on_host(op, policy, stack);
    return true;
  }
  const std::string& name = op.operator_name().name;
  if (name != "aten::scatter" && name != "aten::scatter_") return false;
  const NamedArguments arguments(op, stack);
  return !arguments.has("reduce") && scatter_in_order(arguments, stock, stack);
}

bool join_after_converting(const c10::OperatorHandle& op, const OpPolicy& policy, StockKernel stock,
                           torch::jit::Stack& stack) {
  const std::string& name = op.operator_name().name;
  if (name != "aten::cat" && name != "aten::_chunk_cat") return false;
  const Call call = policy.call_on(stack);
  c10::IValue& tensors = NamedArguments(op, stack)["tensors"];
  std::vector<Tensor> parts = tensors.toTensorVector();
  if (parts.empty()) return false;
  const at::ScalarType common = at::native::result_type(parts);
  const at::ScalarType type =
      call.destination().defined() ? call.destination().scalar_type() : common;
  const auto is_converted = [&](const Tensor& part) { return part.scalar_type() != type; };
  if (!at::canCast(common, type) || std::none_of(parts.begin(), parts.end(), is_converted)) {
    return false;
  }
  for (Tensor& part : parts) part = part.to(type);
  tensors = parts;
  stock(stack);
  return true;
}

void bring_indices_over(const c10::OperatorHandle& op, const OpPolicy& policy,
                        torch::jit::Stack& stack) {
  const std::string& name = op.operator_name().name;
  if (policy.dense == nullptr || name.find("index_put") == std::string::npos) return;
  const NamedArguments arguments(op, stack);
  const c10::Device device = arguments["self"].toTensor().device();
  const auto brought = [&](const Tensor& tensor) {
    return tensor.is_cpu() ? tensor.to(device) : tensor;
  };
  c10::List<std::optional<Tensor>> indices;
  for (const c10::IValue& index : arguments["indices"].toListRef()) {
    const bool is_given = index.isTensor() && index.toTensor().defined();
    indices.push_back(is_given ? std::optional(brought(index.toTensor())) : std::nullopt);
  }
  arguments["indices"] = indices;
  c10::IValue& values = arguments["values"];
  if (values.toTensor().dim() == 0) values = brought(values.toTensor());
}

}  // namespace samebits::bridge
