#include "torch/record/call_draft.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "torch/gpu/runtime.h"
#include "torch/record/places.h"
#include "torch/session/random_stream.h"

namespace samebits::bridge {
namespace {

// Whether an in-place op ignores what its first argument held.
bool overwrites(const c10::OperatorHandle& op, const OpPolicy& policy) {
  const std::string& name = op.operator_name().name;
  return policy.generator_argument >= 0 || name == "aten::copy_" || name == "aten::fill_" ||
         name == "aten::zero_" || name == "aten::set_";
}

std::optional<at::Generator> generator_for(const c10::OperatorHandle& op, const OpPolicy& policy,
                                           c10::ArrayRef<c10::IValue> arguments) {
  if (policy.generator_argument < 0 && !op.hasTag(at::Tag::nondeterministic_seeded)) return {};
  if (policy.generator_argument >= 0 && !arguments[policy.generator_argument].isNone()) {
    const at::Generator given = arguments[policy.generator_argument].toGenerator();
    if (!is_default(given)) return given.device().is_cpu() ? std::optional(given) : std::nullopt;
  }
  return callers_generator().value_or(at::detail::getDefaultCPUGenerator());
}

}  // namespace

CallDraft::CallDraft(const c10::OperatorHandle& handle, const OpPolicy& policy,
                     const torch::jit::Stack& stack, Provenance& provenance)
    : schema_(handle.schema()) {
  const auto arguments = torch::jit::last(stack, policy.arguments);
  op.name = intern(schema_.name());
  gpu_ = gpu_among(arguments);
  if (schema_.name() == "aten::lift_fresh") op.flags |= trace::Op::kEnters;
  for (int i = 0; i < policy.arguments && !op.has(trace::Op::kEnters); ++i) {
    const c10::Argument& formal = schema_.arguments()[i];
    const bool written = formal.alias_info() != nullptr && formal.alias_info()->isWrite();
    const bool read = !written || !(formal.is_out() || overwrites(handle, policy));
    // These only lend a tensor's shape.
    const bool lends =
        i == 0 && (schema_.name().ends_with("_like") || schema_.name().starts_with("aten::new_"));
    for_each_leaf(arguments[i], [&](const c10::IValue& leaf) {
      if (!leaf.isTensor()) return add_argument(leaf);
      const Tensor& tensor = leaf.toTensor();
      if (written) changed_.push_back(tensor);
      if (!read || lends || is_scratch(tensor)) return;
      const Provenance::Origin origin = provenance.of(tensor);
      fills_in_a_part_ |=
          written && origin.allocated_at != &trace::kNoName && policy.exact == Exact::always;
      add_input(tensor, origin);
    });
  }
  generator_ = generator_for(handle, policy, arguments);
  if (!generator_.has_value()) return;
  op.generator = generator_digest(*generator_);
  if (policy.generator_argument >= 0 && !arguments[policy.generator_argument].isNone() &&
      !is_default(generator_)) {
    op.flags |= trace::Op::kOwnGenerator;
  }
}

bool CallDraft::complete(const torch::jit::Stack& stack) {
  if (generator_.has_value() && generator_digest(*generator_) != op.generator) {
    op.flags |= trace::Op::kDraws;
  } else {
    op.generator = 0;
  }
  const auto add_result = [&](const Tensor& tensor) {
    // A non-blocking copy to the host is only under way.
    if (gpu_.has_value() && tensor.is_cpu()) current_stream(*gpu_).synchronize();
    add_output(tensor);
  };
  for (const c10::IValue& result : torch::jit::last(stack, schema_.returns().size())) {
    for_each_leaf(result, [&](const c10::IValue& leaf) {
      if (leaf.isTensor() && !is_scratch(leaf.toTensor())) add_result(leaf.toTensor());
    });
  }
  for (const Tensor& tensor : changed_) add_result(tensor);
  return !op.outputs.empty() && !fills_in_a_part_;
}

// The vendors' recurrent and normalising kernels pass byte buffers on, with gaps never written.
bool CallDraft::is_scratch(const Tensor& tensor) const {
  const std::string& name = schema_.name();
  return tensor.scalar_type() == at::kByte &&
         (name.find("dnn_") != std::string::npos || name.find("batch_norm") != std::string::npos);
}

}  // namespace samebits::bridge
