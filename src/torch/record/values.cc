#include "torch/record/values.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/ivalue.h>
#include <ATen/ops/view_as_real.h>

#include "spec/digest.h"
#include "torch/gpu/runtime.h"
#include "torch/record/places.h"
#include "torch/session/fingerprint.h"
#include "torch/session/random_stream.h"
#include "torch/support/tensors.h"
#include "torch/support/thread_mode.h"
#include "torch/support/zero_init.h"
#include "trace/encoding.h"

namespace samebits::bridge {
namespace {

uint64_t digest_values(const Tensor& tensor) {
  if (tensor.is_meta() || tensor.is_mkldnn() || tensor.key_set().has(c10::DispatchKey::Python))
    return 0;
  if (tensor.layout() != at::kStrided || tensor.is_quantized()) return digest_of(tensor);
  if (!has_backend(tensor) || tensor.is_neg() || tensor.is_conj() || tensor._is_zerotensor()) {
    return digest_values(tensor.new_empty(tensor.sizes(), at::kCPU).copy_(tensor));
  }
  if (tensor.dim() >= kMaxRank) return digest_values(tensor.flatten());
  if (tensor.is_complex()) return digest_values(at::view_as_real(tensor));
  if (tensor.numel() == 0 || tensor.storage().nbytes() == 0) return 0;
  uint64_t digest = 0;
  const DeviceScope scope(tensor.device());
  device().run(DigestArgs{tensor.const_data_ptr(), layout_of(tensor),
                          static_cast<int>(tensor.element_size()),
                          infinity_bits(tensor.scalar_type()), &digest});
  return digest;
}

const trace::Name* interned_type(at::ScalarType type) {
  static std::atomic<const trace::Name*> names[at::NumScalarTypes];
  auto& name = names[static_cast<int>(type)];
  if (name == nullptr) name = intern(c10::getDtypeNames(type).first);
  return name;
}

}  // namespace

uint64_t quick_digest(const Tensor& tensor) {
  uint64_t digest = interned_type(tensor.scalar_type())->hash;
  if (tensor.is_nested() || tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides())
    return digest;
  const Unobserved unobserved;
  const c10::impl::ExcludeDispatchKeyGuard below(
      c10::autograd_dispatch_keyset_with_ADInplaceOrView);
  for (const int64_t size : tensor.sizes()) digest = trace::combine(digest, size);
  return trace::combine(digest, digest_values(tensor));
}

uint64_t generator_digest(const at::Generator& generator) {
  auto* impl = generator.get<at::CPUGeneratorImpl>();
  const std::lock_guard lock(impl->mutex_);
  return engine_digest(impl->engine());
}

Provenance::Slot& Provenance::slot_of(const c10::StorageImpl* storage) {
  return slots_[trace::combine(0, reinterpret_cast<std::uintptr_t>(storage)) % kSlots];
}

Provenance::Origin Provenance::of(const Tensor& tensor) {
  if (!tensor.has_storage()) return {};
  const c10::StorageImpl* storage = tensor.storage().unsafeGetStorageImpl();
  const std::lock_guard lock(mutex_);
  const Slot& slot = slot_of(storage);
  return slot.storage == storage && slot.bytes == stored_bytes(tensor) ? slot.origin : Origin();
}

void Provenance::set(const Tensor& tensor, Origin origin) {
  if (!tensor.has_storage()) return;
  const std::lock_guard lock(mutex_);
  const c10::StorageImpl* storage = tensor.storage().unsafeGetStorageImpl();
  slot_of(storage) = {storage, stored_bytes(tensor), origin};
}

trace::Value Draft::describe(const Tensor& tensor) {
  std::string& sizes = sizes_.emplace_back();
  if (!tensor.is_nested() && !tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides()) {
    for (const int64_t size : tensor.sizes()) trace::put_number(sizes, size);
  }
  return {quick_digest(tensor), interned_type(tensor.scalar_type()), sizes};
}

void Draft::add_input(const Tensor& tensor, Provenance::Origin origin) {
  trace::Value& value = op.inputs.emplace_back(describe(tensor));
  value.age = origin.op;
  value.allocated_at = origin.allocated_at;
}

void Draft::add_output(const Tensor& tensor) {
  const auto is_it = [&](const Tensor& other) { return other.is_same(tensor); };
  if (std::any_of(written_.begin(), written_.end(), is_it)) return;
  op.outputs.push_back(describe(tensor));
  written_.push_back(tensor);
}

// Devices, generators and other objects do not count.
void Draft::add_argument(const c10::IValue& argument) {
  const auto add = [&](uint64_t bits) { op.arguments = trace::combine(op.arguments, bits); };
  if (argument.isInt()) add(argument.toInt());
  if (argument.isBool()) add(argument.toBool() ? 1 : 0);
  if (argument.isDouble()) add(bit_cast<uint64_t>(argument.toDouble()));
  if (argument.isString()) add(trace::digest_bytes(argument.toStringView()));
}

}  // namespace samebits::bridge
