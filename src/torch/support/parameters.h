// The types that a kernel's parameters can have, and how each is read from the dispatcher's value.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/ivalue.h>

#include <array>
#include <optional>

#include "torch/support/call.h"

namespace samebits::bridge {

// A set of the types that an argument can have in a schema.
using SchemaTypes = std::uint32_t;

namespace schema {
inline constexpr SchemaTypes kNone = 1U << 0;
inline constexpr SchemaTypes kTensor = 1U << 1;
inline constexpr SchemaTypes kTensorList = 1U << 2;
inline constexpr SchemaTypes kBool = 1U << 3;
inline constexpr SchemaTypes kBoolList = 1U << 4;
inline constexpr SchemaTypes kInt = 1U << 5;
inline constexpr SchemaTypes kIntList = 1U << 6;
inline constexpr SchemaTypes kNumber = 1U << 7;  // `float` or `Scalar`
inline constexpr SchemaTypes kString = 1U << 8;
inline constexpr SchemaTypes kDtype = 1U << 9;
inline constexpr SchemaTypes kGenerator = 1U << 10;
inline constexpr SchemaTypes kNumberList = 1U << 11;
inline constexpr SchemaTypes kOther = 1U << 12;
}  // namespace schema

// Undefined where the caller passed None.
struct OptionalTensor : Tensor {};

// float32 or float64, and of the type of the call's first floating-point tensor. Others decline.
struct RealTensor : Tensor {};
struct OptionalRealTensor : Tensor {};

// For an op with one overload for a tensor and another for a number.
struct TensorOrReal {
  Tensor tensor;  // undefined for a number
  double number = 0;
};

// Declines a tensor that is no RealTensor. For arguments that only some calls use.
const Tensor& checked_real(const Call& call, const Tensor& tensor);

// Declines a complex number, and one that the call's floating-point type cannot hold.
double checked_real(const Call& call, const at::Scalar& number);

// Each specialisation says which schema types it accepts, and reads a value of those types.
template <class T>
struct Parameter;

template <>
struct Parameter<Tensor> {
  static constexpr SchemaTypes kAccepts = schema::kTensor;
  static const Tensor& read(const Call&, const c10::IValue& value) { return value.toTensor(); }
};

template <>
struct Parameter<OptionalTensor> {
  static constexpr SchemaTypes kAccepts = schema::kTensor | schema::kNone;
  static OptionalTensor read(const Call& call, const c10::IValue& value);
};

template <>
struct Parameter<RealTensor> {
  static constexpr SchemaTypes kAccepts = schema::kTensor;
  static RealTensor read(const Call& call, const c10::IValue& value);
};

template <>
struct Parameter<OptionalRealTensor> {
  static constexpr SchemaTypes kAccepts = schema::kTensor | schema::kNone;
  static OptionalRealTensor read(const Call& call, const c10::IValue& value);
};

template <>
struct Parameter<TensorOrReal> {
  static constexpr SchemaTypes kAccepts = schema::kTensor | schema::kNumber;
  static TensorOrReal read(const Call& call, const c10::IValue& value);
};

// An element that is None gives an undefined tensor, and a single tensor a list of one.
template <>
struct Parameter<std::vector<Tensor>> {
  static constexpr SchemaTypes kAccepts = schema::kTensorList | schema::kTensor;
  static std::vector<Tensor> read(const Call& call, const c10::IValue& value);
};

// None gives false.
template <>
struct Parameter<bool> {
  static constexpr SchemaTypes kAccepts = schema::kBool | schema::kNone;
  static bool read(const Call&, const c10::IValue& value) {
    return !value.isNone() && value.toBool();
  }
};

template <std::size_t kSize>
struct Parameter<std::array<bool, kSize>> {
  static constexpr SchemaTypes kAccepts = schema::kBoolList;
  static std::array<bool, kSize> read(const Call&, const c10::IValue& value) {
    std::array<bool, kSize> flags{};
    for (std::size_t i = 0; i < kSize; ++i) flags[i] = value.toListRef().at(i).toBool();
    return flags;
  }
};

template <>
struct Parameter<std::int64_t> {
  static constexpr SchemaTypes kAccepts = schema::kInt;
  static std::int64_t read(const Call&, const c10::IValue& value) { return value.toInt(); }
};

// None gives an empty list, and a single integer a list of one.
template <>
struct Parameter<Sizes> {
  static constexpr SchemaTypes kAccepts = schema::kIntList | schema::kInt | schema::kNone;
  static Sizes read(const Call& call, const c10::IValue& value);
};

template <>
struct Parameter<at::Scalar> {
  static constexpr SchemaTypes kAccepts = schema::kNumber;
  static at::Scalar read(const Call& call, const c10::IValue& value);
};

template <>
struct Parameter<double> {
  static constexpr SchemaTypes kAccepts = schema::kNumber;
  static double read(const Call& call, const c10::IValue& value);
};

template <>
struct Parameter<std::vector<double>> {
  static constexpr SchemaTypes kAccepts = schema::kNumberList;
  static std::vector<double> read(const Call&, const c10::IValue& value) {
    return value.toDoubleVector();
  }
};

template <>
struct Parameter<std::string_view> {
  static constexpr SchemaTypes kAccepts = schema::kString;
  static std::string_view read(const Call&, const c10::IValue& value) {
    return value.toStringView();
  }
};

template <>
struct Parameter<at::ScalarType> {
  static constexpr SchemaTypes kAccepts = schema::kDtype;
  static at::ScalarType read(const Call&, const c10::IValue& value) { return value.toScalarType(); }
};

template <>
struct Parameter<at::Generator> {
  static constexpr SchemaTypes kAccepts = schema::kGenerator;
  static at::Generator read(const Call&, const c10::IValue& value) { return value.toGenerator(); }
};

template <class T>
struct Parameter<std::optional<T>> {
  static constexpr SchemaTypes kAccepts = Parameter<T>::kAccepts | schema::kNone;
  static std::optional<T> read(const Call& call, const c10::IValue& value) {
    if (value.isNone() || (value.isTensor() && !value.toTensor().defined())) return std::nullopt;
    return Parameter<T>::read(call, value);
  }
};

using OptionalGenerator = std::optional<at::Generator>;
using OptionalDtype = std::optional<at::ScalarType>;

// A struct takes several arguments as one parameter, if it lists its members' types in order:
//   using Fields = FieldTypes<Sizes, bool>;
template <class... Types>
struct FieldTypes {};

}  // namespace samebits::bridge
