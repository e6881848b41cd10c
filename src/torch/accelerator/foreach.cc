#include "torch/accelerator/foreach.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>

#include <set>

#include "spec/map.h"
#include "torch/accelerator/gpus.h"
#include "torch/accelerator/stand_ins.h"
#include "torch/tensors.h"

namespace samebits::bridge {
namespace {

thread_local std::vector<MapArgs>* seen_maps = nullptr;

// Their plain ops compute through maps alone.
bool is_pointwise_foreach(std::string_view name) {
  static const auto* const names = new std::set<std::string_view>{
      "abs",     "add", "addcdiv", "addcmul", "clamp_max",  "clamp_min", "div",  "lerp", "maximum",
      "minimum", "mul", "neg",     "pow",     "reciprocal", "rsqrt",     "sign", "sqrt", "sub"};
  constexpr std::string_view kPrefix = "aten::_foreach_";
  if (!name.starts_with(kPrefix)) return false;
  name.remove_prefix(kPrefix.size());
  if (name.ends_with('_')) name.remove_suffix(1);
  return names->contains(name);
}

// One call. Item i is element i of each of its lists.
class Foreach {
 public:
  Foreach(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments, bool in_place)
      : op_(op), arguments_(arguments), in_place_(in_place) {
    for (const c10::IValue& argument : arguments) {
      if (argument.isTensorList()) {
        lists_.push_back(argument.toTensorVector());
      } else if (argument.isList()) {
        numbers_.push_back(argument.toListRef());
      } else if (argument.isTensor()) {
        shared_.push_back(argument.toTensor());
      }
    }
  }

  bool is_simple() const {
    const auto fits = [&](const auto& list) { return list.size() == count(); };
    const auto is_number = [](const Tensor& tensor) { return tensor.dim() == 0; };
    return count() > 2 && std::all_of(lists_.begin(), lists_.end(), fits) &&
           std::all_of(numbers_.begin(), numbers_.end(), fits) &&
           std::all_of(shared_.begin(), shared_.end(), is_number) && are_all_plain() &&
           !writes_what_another_reads();
  }

  std::vector<Tensor> run() {
    for (std::size_t next = 0; next < count();) {
      const std::size_t first = next++;
      const std::optional<MapArgs> model = run_alone(first);
      std::vector<cuda::MapTensors> entries;
      for (; model.has_value() && next < count() && is_alike(next, first); ++next) {
        entries.push_back(entry_for(next, first, *model));
      }
      if (!entries.empty()) DeviceScope::gpu()->run_for_all(*model, entries);
    }
    return std::move(results_);
  }

 private:
  std::size_t count() const { return lists_[0].size(); }
  const void* address(std::size_t list, std::size_t item) const {
    return lists_[list][item].const_data_ptr();
  }

  // Dense tensors of this device, alike within each item.
  bool are_all_plain() const {
    for (const std::vector<Tensor>& list : lists_) {
      for (std::size_t item = 0; item < count(); ++item) {
        const Tensor& tensor = list[item];
        if (!tensor.defined() || tensor.device() != DeviceScope::device() ||
            tensor.layout() != at::kStrided || tensor.is_nested() || tensor.is_neg() ||
            tensor.is_conj() || tensor._is_zerotensor() || !tensor.is_non_overlapping_and_dense()) {
          return false;
        }
        const Tensor& first = lists_[0][item];
        const bool both_contiguous = tensor.is_contiguous() && first.is_contiguous();
        if (tensor.sizes() != first.sizes()) return false;
        if (!both_contiguous && tensor.strides() != first.strides()) return false;
      }
    }
    return true;
  }

  bool writes_what_another_reads() const {
    struct Span {
      const char* begin;
      const char* end;
      bool written;
    };
    if (!in_place_) return false;
    std::vector<Span> spans;
    const auto note = [&](const Tensor& tensor, bool written) {
      const auto* begin = static_cast<const char*>(tensor.const_data_ptr());
      if (tensor.numel() > 0) spans.push_back({begin, begin + tensor.nbytes(), written});
    };
    for (const Tensor& tensor : shared_) note(tensor, false);
    for (const std::vector<Tensor>& list : lists_) {
      for (std::size_t item = 0; item < count(); ++item) {
        const bool written = &list == &lists_[0];
        if (written || !list[item].is_same(lists_[0][item])) note(list[item], written);
      }
    }
    std::sort(spans.begin(), spans.end(), [](auto& a, auto& b) { return a.begin < b.begin; });
    const char* touched = nullptr;
    const char* written = nullptr;
    for (const Span& span : spans) {
      if (span.begin < (span.written ? touched : written)) return true;
      touched = std::max(touched, span.end);
      if (span.written) written = std::max(written, span.end);
    }
    return false;
  }

  // Returns the item's map, if that was all of its work and others can repeat it.
  std::optional<MapArgs> run_alone(std::size_t item) {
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
    std::vector<MapArgs> maps;
    {
      seen_maps = &maps;
      const auto stop_watching = c10::make_scope_exit([] { seen_maps = nullptr; });
      run_as_on_cpu(op_, stack);
    }
    const Tensor& first = lists_[0][item];
    results_.push_back(in_place_ ? first : stack.back().toTensorVector()[0]);
    if (maps.size() != 1 || first.numel() < 2) return {};
    const MapArgs& map = maps[0];
    if (map.out.data != results_.back().const_data_ptr() || map.out.layout.rank != 1) return {};
    for (const Operand& input : std::span(map.in, arity(map.function))) {
      const auto is_input = [&](const Tensor& other) {
        return other.const_data_ptr() == input.data;
      };
      const bool is_shared = std::any_of(shared_.begin(), shared_.end(), is_input);
      const bool is_listed = list_of(input.data, item) < lists_.size();
      if (input.data != nullptr && is_shared == is_listed) return {};
    }
    return map;
  }

  std::size_t list_of(const void* data, std::size_t item) const {
    std::size_t list = 0;
    while (list < lists_.size() && address(list, item) != data) ++list;
    return list;
  }

  // Whether the plain op would issue the same map for both items.
  bool is_alike(std::size_t item, std::size_t model) const {
    if (lists_[0][item].dim() == 0) return false;  // it promotes types differently
    for (std::size_t list = 0; list < lists_.size(); ++list) {
      if (lists_[list][item].dtype() != lists_[list][model].dtype()) return false;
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

  cuda::MapTensors entry_for(std::size_t item, std::size_t model, const MapArgs& map) {
    const Tensor& first = lists_[0][item];
    Tensor result = first;
    if (!in_place_) {
      result = allocate(first, {first.numel()}, at::MemoryFormat::Contiguous,
                        results_[model].scalar_type());
      result.unsafeGetTensorImpl()->set_sizes_and_strides(first.sizes(), first.strides());
    }
    cuda::MapTensors entry{{result.mutable_data_ptr()}, first.numel()};
    results_.push_back(std::move(result));
    for (int k = 0; k < arity(map.function); ++k) {
      const std::size_t list = list_of(map.in[k].data, model);
      entry.data[1 + k] =
          list < lists_.size() ? const_cast<void*>(address(list, item)) : map.in[k].data;
    }
    return entry;
  }

  const c10::OperatorHandle& op_;
  c10::ArrayRef<c10::IValue> arguments_;
  bool in_place_;
  std::vector<std::vector<Tensor>> lists_;
  std::vector<c10::ArrayRef<c10::IValue>> numbers_;
  std::vector<Tensor> shared_;
  std::vector<Tensor> results_;
};

}  // namespace

void run_map(const MapArgs& args) {
  if (seen_maps != nullptr) seen_maps->push_back(args);
  device().run(args);
}

bool run_foreach(const c10::OperatorHandle& op, const Treatment& treatment,
                 torch::jit::Stack& stack) {
  if (treatment.form == Form::out || !is_pointwise_foreach(op.operator_name().name)) return false;
  const bool in_place = treatment.form == Form::in_place;
  Foreach call(op, torch::jit::last(stack, treatment.arguments), in_place);
  if (!call.is_simple()) return false;
  std::vector<Tensor> results = call.run();
  torch::jit::drop(stack, treatment.arguments);
  if (!in_place) stack.emplace_back(std::move(results));
  return true;
}

}  // namespace samebits::bridge
