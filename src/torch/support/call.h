// What a kernel sees of one dispatcher call. Arguments are by position in the op's schema, which
// is the same for its functional, in-place and out= forms.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <string_view>

namespace c10 {
struct IValue;
}

namespace samebits::bridge {

using at::Tensor;
using Sizes = at::DimVector;
using Results = c10::SmallVector<Tensor, 4>;

// Thrown when a call is invalid or beyond a kernel. PyTorch's kernel then gets the call, and either
// raises its own error or computes and lowers the verdict. So throw it before changing anything.
struct Declined {};

inline void need(bool condition) {
  if (!condition) throw Declined{};
}

enum class Form : std::uint8_t { functional, in_place, out };

class Call {
 public:
  // `arguments` ends with the `outs` destinations of an out= form.
  Call(c10::IValue* arguments, int count, Form form, int outs)
      : arguments_(arguments), count_(count), form_(form), outs_(outs) {}

  Form form() const { return form_; }
  int size() const { return count_ - outs_; }
  bool is_none(int i) const;  // or an undefined tensor
  bool is_tensor(int i) const;

  const Tensor& tensor(int i) const;
  const Tensor& floats(int i) const;    // declines unless float32
  Tensor optional_floats(int i) const;  // undefined if absent
  // Declines unless float32 or float64, and of the type of the call's first floating-point tensor.
  const Tensor& floating(int i) const;
  Tensor optional_floating(int i) const;
  std::vector<Tensor> tensors(int i) const;
  at::Scalar scalar(int i) const;
  double real(int i) const;  // declines a complex number, and one that the call's type can't hold
  std::int64_t integer(int i) const;
  bool flag(int i) const;
  bool flag(int i, int element) const;
  Sizes integers(int i) const;  // empty if absent
  std::string_view text(int i) const;
  std::optional<at::ScalarType> dtype(int i) const;
  std::optional<at::Generator> generator(int i) const;

  // Where result `k` must end up; undefined in the functional form. A kernel may write there and
  // return it, or return a new tensor of the same type, which is then copied.
  Tensor destination(int k = 0) const;

  // The first argument to update: itself in the in-place form, and otherwise a copy.
  Tensor updatable_self() const;

 private:
  at::ScalarType floating_type() const;

  c10::IValue* arguments_;
  int count_;
  Form form_;
  int outs_;
};

using Kernel = std::function<Results(const Call&)>;

}  // namespace samebits::bridge
