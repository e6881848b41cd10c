#include "torch/support/pointwise.h"

#include <ATen/TensorIterator.h>
#include <ATen/native/TypeProperties.h>
#include <c10/util/ScopeExit.h>

#include "torch/support/overlap.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

thread_local std::vector<MapArgs>* withheld_maps = nullptr;

void run_map(const MapArgs& args) {
  if (withheld_maps != nullptr) return withheld_maps->push_back(args);
  device().run(args);
}

at::ScalarType common_type(c10::ArrayRef<Argument> arguments, Promotion promotion) {
  at::native::ResultTypeState state;
  for (const Argument& argument : arguments) {
    if (argument.tensor.defined()) {
      decline_unknown_type(argument.tensor.scalar_type());  // before promotion could raise
      state = at::native::update_result_type_state(argument.tensor, state);
    } else if (argument.promotes) {
      state = at::native::update_result_type_state(argument.number, state);
    }
  }
  const at::ScalarType common = at::native::result_type(state);
  if (promotion == Promotion::floating && at::isIntegralType(common, true)) {
    return c10::get_default_dtype_as_scalartype();
  }
  decline_type_unless(at::isFloatingType(common), common);
  return common;
}

Operand operand_of(const at::TensorIterator& iterator, int index) {
  Operand operand;
  operand.data = iterator.data_ptr(index);
  operand.type = type_of(iterator.dtype(index));
  const at::IntArrayRef byte_strides = iterator.strides(index);
  const int64_t bytes = iterator.element_size(index);
  for (int d = iterator.ndim() - 1; d >= 0; --d) {
    operand.layout.push({iterator.shape()[d], byte_strides[d] / bytes});
  }
  return operand;
}

// A GPU cannot read a number that lies in the CPU's memory, so it gets a constant.
Operand constant_of(const Operand& number, Type compute) {
  return visit_type(number.type, [&]<class Stored>(Stored) {
    const Stored stored = *static_cast<const Stored*>(number.data);
    return compute == Type::float64 ? spec::widen<double>(stored) : spec::widen<float>(stored);
  });
}

bool is_plain(const auto& tensor) {
  // Older versions of PyTorch have names of dimensions, which a TensorIterator passes on.
  if constexpr (requires { tensor.has_names(); }) {
    if (tensor.has_names()) return false;
  }
  return tensor.is_cpu() && tensor.scalar_type() == at::kFloat && tensor.is_contiguous();
}

// Most calls have contiguous float32 tensors of one shape, and numbers. On small tensors, building
// a TensorIterator costs more than the arithmetic. Returns an undefined tensor for any other call.
Tensor run_if_plain(Function function, c10::ArrayRef<Argument> arguments,
                    const Tensor& destination) {
  MapArgs args{function, Type::float32, {}, {}};
  const auto flat = [](const Tensor& tensor, const void* data) {
    return Operand(Input<float>{static_cast<const float*>(data), {{tensor.numel(), 1}}});
  };
  const Tensor* like = nullptr;
  Operand* next = args.in;
  for (const Argument& argument : arguments) {
    const Tensor& tensor = argument.tensor;
    if (!tensor.defined()) {
      *next++ = argument.number.toDouble();
    } else if (tensor.unsafeGetTensorImpl()->is_wrapped_number() && tensor.is_cpu()) {
      Operand number;
      number.data = const_cast<void*>(tensor.const_data_ptr());
      number.type = type_of(tensor.scalar_type());
      *next++ = constant_of(number, Type::float32);
    } else {
      if (like == nullptr) like = &tensor;
      if (!is_plain(tensor) || tensor.sizes() != like->sizes() || tensor.numel() == 0) return {};
      if (tensor.strides() != like->strides()) return {};
      if (destination.defined() && !tensor.is_same(destination) &&
          tensor.is_alias_of(destination)) {
        return {};
      }
      *next++ = flat(tensor, tensor.const_data_ptr());
    }
  }
  if (like == nullptr) return {};
  Tensor result = destination.defined() ? destination : allocate(*like, like->sizes());
  if (!is_plain(result) || result.sizes() != like->sizes() || result.strides() != like->strides()) {
    return {};
  }
  args.out = flat(result, result.mutable_data_ptr());
  const DeviceScope scope(result.device());
  run_map(args);
  return result;
}

Tensor run(Function function, at::ScalarType compute, at::ScalarType result,
           c10::ArrayRef<Argument> arguments, const Tensor& destination, bool may_resize) {
  if (compute == at::kFloat && result == at::kFloat) {
    Tensor plain = run_if_plain(function, arguments, destination);
    if (plain.defined()) return plain;
  }
  at::TensorIteratorConfig config;
  config.check_all_same_dtype(false)
      .allow_cpu_scalars(true)
      .resize_outputs(may_resize)
      .add_output(destination);
  if (!destination.defined()) config.declare_static_dtype(result);
  for (const Argument& argument : arguments) {
    if (argument.tensor.defined()) config.add_const_input(argument.tensor);
  }
  const at::TensorIterator iterator = config.build();
  if (iterator.numel() == 0) return iterator.output();
  decline_unless(iterator.ndim() <= kMaxRank, kRankRequirement);
  if (destination.defined() && may_overlap_itself(destination)) {
    const Tensor apart = allocate(destination, destination.sizes());
    assign_in_order(destination, run(function, compute, result, arguments, apart, false));
    return destination;
  }
  MapArgs args{function,
               compute == at::kDouble ? Type::float64 : Type::float32,
               operand_of(iterator, 0),
               {}};
  Operand* next = args.in;
  int tensors = 0;
  for (const Argument& argument : arguments) {
    const Tensor& tensor = argument.tensor;
    *next =
        tensor.defined() ? operand_of(iterator, ++tensors) : Operand(argument.number.toDouble());
    if (tensor.defined() && tensor.is_cpu() && !iterator.output().is_cpu()) {
      *next = constant_of(*next, args.compute);
    }
    ++next;
  }
  const DeviceScope scope(iterator.output().device());
  run_map(args);
  return iterator.output();
}

double rounded_to(float value, at::ScalarType type) {
  return type == at::kHalf ? spec::widen<double>(spec::to_float16(value))
                           : spec::widen<double>(spec::to_bfloat16(value));
}

Argument rounded_to(const Argument& argument, at::ScalarType type) {
  if (argument.tensor.defined()) return argument.tensor.to(type);
  return rounded_to(static_cast<float>(argument.number.toDouble()), type);
}

// A float64 number that float32 may round onto a tie between two 16-bit values, on the device of
// `like`. Undefined for any other argument.
Tensor number_near_tie(const Argument& argument, const Tensor& like) {
  const Tensor& tensor = argument.tensor;
  if (tensor.defined() && (tensor.dim() > 0 || tensor.scalar_type() != at::kDouble)) return {};
  if (tensor.defined() && !tensor.is_cpu()) return tensor;
  const double number =
      tensor.defined() ? *tensor.const_data_ptr<double>() : argument.number.toDouble();
  const auto value = static_cast<float>(number);
  if (value == number || !std::isfinite(value)) return {};
  const float beyond = std::nextafter(value, number > value ? kInfinity : -kInfinity);
  if (rounded_to(value, like.scalar_type()) == rounded_to(beyond, like.scalar_type())) return {};
  return like.new_full({}, number, at::kDouble);
}

// A 16-bit tensor must equal the number that it was filled with. We round a number through float32,
// and the fills of newer versions of PyTorch round it once. So an element that is nearer to the
// number than our rounding counts as equal to it too.
Argument compared_with(const Argument& x, const Argument& other, at::ScalarType type) {
  if (!x.tensor.defined() || x.tensor.scalar_type() != type) return rounded_to(x, type);
  const Tensor number = number_near_tie(other, x.tensor);
  if (!number.defined()) return x;
  const Tensor rounded = number.to(type);
  const auto distance = [&](const Tensor& y) { return y.to(at::kDouble).sub_(number).abs_(); };
  const Tensor error = distance(rounded).nan_to_num_(0, 0);
  return rounded.where(distance(x.tensor).lt(error), x.tensor);
}

}  // namespace

Argument Parameter<Argument>::read(const Call&, const c10::IValue& value) {
  if (value.isTensor()) return value.toTensor();
  return value.toScalar();
}

std::vector<MapArgs> withhold_maps(c10::function_ref<void()> body) {
  std::vector<MapArgs> maps;
  withheld_maps = &maps;
  const auto stop_withholding = c10::make_scope_exit([] { withheld_maps = nullptr; });
  body();
  return maps;
}

Tensor pointwise(Function function, Promotion promotion, c10::ArrayRef<Argument> arguments,
                 const Tensor& destination) {
  TORCH_INTERNAL_ASSERT(std::ssize(arguments) == arity(function));
  const at::ScalarType common = common_type(arguments, promotion);
  const at::ScalarType result = promotion == Promotion::predicate ? at::kBool : common;
  if (destination.defined()) {
    decline_unknown_type(destination.scalar_type());
    decline_unless(promotion == Promotion::none ? destination.scalar_type() == result
                                                : at::canCast(result, destination.scalar_type()),
                   "a destination that can hold the result");
  }
  for (const Argument& argument : arguments) {
    decline_unless(promotion != Promotion::none || !argument.tensor.defined() ||
                       argument.tensor.scalar_type() == common,
                   "tensors of one type");
  }
  if (promotion == Promotion::predicate && at::isReducedFloatingType(common)) {
    c10::SmallVector<Argument, 2> rounded;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      rounded.push_back(compared_with(arguments[i], arguments[arguments.size() - 1 - i], common));
    }
    return run(function, common, result, rounded, destination, true);
  }
  return run(function, common, result, arguments, destination, true);
}

void convert(const Tensor& to, const Tensor& from, bool non_blocking) {
  const bool wide = to.scalar_type() == at::kDouble || from.scalar_type() == at::kDouble;
  decline_unknown_type(to.scalar_type());
  decline_unknown_type(from.scalar_type());
  if (to.is_cpu() && from.is_cuda()) {
    // The host could not convert what has yet to arrive.
    to.copy_(from.to(to.scalar_type()), non_blocking);
    return;
  }
  run(Function::identity, wide ? at::kDouble : at::kFloat, to.scalar_type(),
      {from.device() == to.device() ? from
                                    : from.to(from.options().device(to.device()), non_blocking)},
      to, false);
}

}  // namespace samebits::bridge
