#include "torch/gpu/foreach.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/linalg_vector_norm.h>

#include <set>

#include "spec/map.h"
#include "torch/gpu/runtime.h"
#include "torch/gpu/tensor_lists.h"
#include "torch/support/floating.h"
#include "torch/support/named_arguments.h"
#include "torch/support/pointwise.h"

namespace samebits::bridge {
namespace {

// Their plain ops compute floats through maps alone.
bool is_pointwise_foreach(std::string_view name) {
  static const auto* const names = new std::set<std::string_view>{
      "abs",     "add", "addcdiv", "addcmul", "clamp_max",  "clamp_min", "div",  "lerp", "maximum",
      "minimum", "mul", "neg",     "pow",     "reciprocal", "rsqrt",     "sign", "sqrt", "sub"};
  if (name.ends_with('_')) name.remove_suffix(1);
  return names->contains(name);
}

// One pointwise call.
class Foreach {
 public:
  Foreach(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments, bool in_place)
      : op_(op), arguments_(arguments), in_place_(in_place) {
    for (const c10::IValue& argument : arguments) {
      if (argument.isTensorList()) {
        tensors_.add(argument.toTensorVector(), in_place && tensors_.lists() == 0);
      } else if (argument.isList()) {
        numbers_.push_back(argument.toListRef());
      } else if (argument.isTensor()) {
        tensors_.add_shared(argument.toTensor());
      }
    }
  }

  bool is_simple() const {
    const auto fits = [&](const auto& list) { return list.size() == tensors_.items(); };
    const auto is_number = [](const Tensor& tensor) {
      return tensor.dim() == 0 && (tensor.is_cpu() || is_plain_here(tensor));
    };
    return tensors_.items() > 1 && std::all_of(numbers_.begin(), numbers_.end(), fits) &&
           std::all_of(tensors_.shared().begin(), tensors_.shared().end(), is_number) &&
           tensors_.suit_one_kernel();
  }

  std::vector<Tensor> run() {
    results_.resize(tensors_.items());
    for (std::size_t first = 0; first < tensors_.items(); ++first) {
      if (results_[first].defined()) continue;
      const std::optional<MapArgs> model = map_for(first);
      if (!model.has_value()) continue;
      std::vector<cuda::TensorEntry> entries;
      for (std::size_t item = first; item < tensors_.items(); ++item) {
        if (item == first || (!results_[item].defined() && is_alike(item, first))) {
          entries.push_back(entry_for(item, first, *model));
        }
      }
      DeviceScope::gpu()->run_for_all(*model, entries);
    }
    return std::move(results_);
  }

 private:
  const void* address(std::size_t list, std::size_t item) const {
    return tensors_.at(list, item).const_data_ptr();
  }

  void run_alone(std::size_t item) {
    torch::jit::Stack stack;
    for (const c10::IValue& argument : arguments_) {
      if (argument.isList()) {
        c10::impl::GenericList one(argument.toList().elementType());
        one.push_back(argument.toListRef()[item]);
        stack.emplace_back(std::move(one));
      } else {
        stack.push_back(argument);
      }
    }
    run_as_on_cpu(op_, stack);
    results_[item] = in_place_ ? tensors_.at(0, item) : stack.back().toTensorVector()[0];
  }

  // The map that is all of the item's work, and has yet to run. Otherwise the item is done.
  std::optional<MapArgs> map_for(std::size_t item) {
    std::vector<MapArgs> maps = withhold_maps([&] { run_alone(item); });
    if (maps.size() == 1 && flatten(maps[0], item)) return maps[0];
    if (!maps.empty()) run_alone(item);
    return {};
  }

  // Makes the map one that any item can take, unless it touches a tensor that the call did not
  // give.
  bool flatten(MapArgs& map, std::size_t item) const {
    if (map.out.data != results_[item].const_data_ptr()) return false;
    const std::int64_t count = results_[item].numel();
    map.out.layout = {{count, 1}};
    for (Operand& input : std::span(map.in, arity(map.function))) {
      if (input.data == nullptr) continue;
      const auto is_input = [&](const Tensor& other) {
        return other.const_data_ptr() == input.data;
      };
      const bool is_shared =
          std::any_of(tensors_.shared().begin(), tensors_.shared().end(), is_input);
      if (is_shared == (list_of(input.data, item) < tensors_.lists())) return false;
      input.layout = {{count, is_shared ? 0 : 1}};
    }
    return true;
  }

  std::size_t list_of(const void* data, std::size_t item) const {
    std::size_t list = 0;
    while (list < tensors_.lists() && address(list, item) != data) ++list;
    return list;
  }

  // Whether the plain op would issue the same map for both items.
  bool is_alike(std::size_t item, std::size_t model) const {
    // Tensors without dimensions promote types differently.
    if ((tensors_.at(0, item).dim() == 0) != (tensors_.at(0, model).dim() == 0)) return false;
    for (std::size_t list = 0; list < tensors_.lists(); ++list) {
      if (tensors_.at(list, item).dtype() != tensors_.at(list, model).dtype()) return false;
      if (address(list_of(address(list, model), model), item) != address(list, item)) return false;
    }
    return std::all_of(numbers_.begin(), numbers_.end(), [&](c10::ArrayRef<c10::IValue> numbers) {
      const c10::IValue& a = numbers[item];
      const c10::IValue& b = numbers[model];
      if (a.isInt() && b.isInt()) return a.toInt() == b.toInt();
      return a.isDouble() && b.isDouble() &&
             bit_cast<uint64_t>(a.toDouble()) == bit_cast<uint64_t>(b.toDouble());
    });
  }

  cuda::TensorEntry entry_for(std::size_t item, std::size_t model, const MapArgs& map) {
    const Tensor& first = tensors_.at(0, item);
    if (in_place_) {
      results_[item] = first;
    } else if (item != model) {
      results_[item] = allocate_as(first, {first.numel()}, results_[model].scalar_type());
      results_[item].unsafeGetTensorImpl()->set_sizes_and_strides(first.sizes(), first.strides());
    }
    cuda::TensorEntry entry{{results_[item].mutable_data_ptr()}, first.numel()};
    for (int k = 0; k < arity(map.function); ++k) {
      const std::size_t list = list_of(map.in[k].data, model);
      entry.data[1 + k] =
          list < tensors_.lists() ? const_cast<void*>(address(list, item)) : map.in[k].data;
    }
    return entry;
  }

  const c10::OperatorHandle& op_;
  c10::ArrayRef<c10::IValue> arguments_;
  bool in_place_;
  TensorLists tensors_;
  std::vector<c10::ArrayRef<c10::IValue>> numbers_;
  std::vector<Tensor> results_;
};

// Returns nothing for an order that has no such kernel.
std::optional<std::vector<Tensor>> norms_of(const NamedArguments& arguments) {
  if (arguments["ord"].isComplexDouble()) return {};
  const double order = arguments["ord"].toScalar().toDouble();
  const std::vector<Tensor> tensors = arguments["self"].toTensorVector();
  const auto dtype = arguments["dtype"].toOptional<at::ScalarType>();
  if ((order != 1 && order != 2 && order != HUGE_VAL) || tensors.empty()) return {};
  const at::ScalarType type = tensors[0].scalar_type();
  const at::ScalarType result_type = dtype.value_or(type);
  if (type != at::kFloat && !is_16_bit(type)) return {};
  if (result_type != type && result_type != at::kFloat) return {};
  std::vector<Tensor> norms;
  std::vector<cuda::TensorEntry> entries;
  for (const Tensor& x : tensors) {
    // The terms are in the logical order.
    if (!is_plain_here(x) || !x.is_contiguous() || x.numel() == 0 || x.scalar_type() != type) {
      norms.push_back(at::linalg_vector_norm(x, order, {}, false, dtype));
      continue;
    }
    norms.push_back(allocate_as(x, {}, result_type));
    entries.push_back(
        {{norms.back().mutable_data_ptr(), const_cast<void*>(x.const_data_ptr())}, x.numel()});
  }
  DeviceScope::gpu()->run_for_all(
      cuda::ListNorm{static_cast<float>(order), type_of(type), type_of(result_type)}, entries);
  return norms;
}

bool only_moves_lists(const NamedArguments& arguments) {
  TensorLists tensors;
  tensors.add(arguments["self"].toTensorVector(), true);
  tensors.add(arguments["src"].toTensorVector(), false);
  return tensors.suit_one_kernel() && tensors.have_uniform_types() &&
         tensors.at(0, 0).dtype() == tensors.at(1, 0).dtype();
}

}  // namespace

bool run_foreach(const c10::OperatorHandle& op, const OpPolicy& policy, StockKernel stock,
                 torch::jit::Stack& stack) {
  constexpr std::string_view kPrefix = "aten::_foreach_";
  std::string_view name = op.operator_name().name;
  if (policy.form == Form::out || !name.starts_with(kPrefix)) return false;
  name.remove_prefix(kPrefix.size());
  const bool in_place = policy.form == Form::in_place;
  if (name == "zero_" || (name == "copy_" && only_moves_lists({op, stack}))) {
    stock(stack);
    return true;
  }
  std::optional<std::vector<Tensor>> results;
  if (name == "norm") {
    results = norms_of({op, stack});
  } else if (is_pointwise_foreach(name)) {
    Foreach call(op, torch::jit::last(stack, policy.arguments), in_place);
    if (call.is_simple()) results = call.run();
  }
  if (!results.has_value()) return false;
  torch::jit::drop(stack, policy.arguments);
  if (!in_place) stack.emplace_back(std::move(*results));
  return true;
}

}  // namespace samebits::bridge
