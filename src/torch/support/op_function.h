// Turns a function with typed parameters into one that the dispatcher's boxed calls can reach.
//
// The function may start with a `const Call&`. Each other parameter takes the next of the
// arguments that the op's signature names (see op_registry.h), as parameters.h describes.
#pragma once

#include <functional>

#include "torch/support/parameters.h"

namespace samebits::bridge {

// The position of an argument that this overload, or this version of PyTorch, lacks. It reads as
// None.
inline constexpr int kAbsent = -1;

template <class T>
concept HasFields = requires {
  typename T::Fields;
};

// Gives out a call's arguments in the signature's order.
class ArgumentReader {
 public:
  ArgumentReader(const Call& call, const int* positions) : call_(call), positions_(positions) {}

  template <class T>
  decltype(auto) next() {
    if constexpr (std::is_same_v<T, Call>) {
      return (call_);
    } else if constexpr (HasFields<T>) {
      return [&]<class... Types>(FieldTypes<Types...>) {
// A member that is an array takes one field for each of its elements.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
        return T{next<Types>()...};
#pragma GCC diagnostic pop
      }(typename T::Fields{});
    } else {
      return Parameter<T>::read(call_, next_value());
    }
  }

  // Appends what `next<T>` accepts for each argument that it takes.
  template <class T>
  static void describe(std::vector<SchemaTypes>& accepted) {
    if constexpr (HasFields<T>) {
      [&]<class... Types>(FieldTypes<Types...>) {
        (describe<Types>(accepted), ...);
      }(typename T::Fields{});
    } else if constexpr (!std::is_same_v<T, Call>) {
      accepted.push_back(Parameter<T>::kAccepts);
    }
  }

 private:
  const c10::IValue& next_value() {
    static const c10::IValue none;
    const int position = *positions_++;
    return position == kAbsent ? none : call_.arguments_[position];
  }

  const Call& call_;
  const int* positions_;
};

template <class Result>
class OpFunction {
 public:
  using Body = std::function<Result(ArgumentReader&)>;

  OpFunction() = default;
  // For a number of parameters that only a table knows.
  OpFunction(std::vector<SchemaTypes> accepted, Body body)
      : accepted_(std::move(accepted)), body_(std::move(body)) {}

  template <class Function, class Typed = decltype(std::function{std::declval<Function>()})>
  OpFunction(Function function) {  // NOLINT(google-explicit-constructor): as std::function's
    wrap(std::move(function), std::type_identity<Typed>());
  }

  explicit operator bool() const { return body_ != nullptr; }
  const std::vector<SchemaTypes>& accepted() const { return accepted_; }
  Result run(ArgumentReader arguments) const { return body_(arguments); }

 private:
  // Braces evaluate a constructor's arguments from left to right, which a function call need not.
  struct Invocation {
    template <class Function, class... Values>
    explicit Invocation(const Function& function, const Values&... values) {
      if constexpr (std::is_void_v<decltype(function(values...))>) {
        function(values...);
      } else {
        result = Result{function(values...)};
      }
    }

    Result result;
  };

  template <class Function, class Returned, class... Types>
  void wrap(Function function, std::type_identity<std::function<Returned(Types...)>> /*typed*/) {
    (ArgumentReader::describe<std::decay_t<Types>>(accepted_), ...);
    body_ = [function = std::move(function)]([[maybe_unused]] ArgumentReader& arguments) {
      return Invocation{function, arguments.next<std::decay_t<Types>>()...}.result;
    };
  }

  std::vector<SchemaTypes> accepted_;
  Body body_;
};

// Its function returns a Tensor, Results or nothing.
using Kernel = OpFunction<Results>;
using Predicate = OpFunction<bool>;

}  // namespace samebits::bridge
