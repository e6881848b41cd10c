#include "torch/session/fingerprint.h"

#include <ATen/ops/view_as_real.h>

#include "samebits/samebits.h"
#include "torch/support/tensors.h"
#include "torch/support/thread_mode.h"
#include "trace/digest.h"

namespace samebits {
namespace bridge {
namespace {

uint64_t fingerprint_values(const at::Tensor& tensor) {
  if (tensor.is_quantized()) return fingerprint_values(tensor.dequantize());
  if (tensor.layout() != at::kStrided) {
    const at::Tensor entries = tensor.to_sparse().coalesce();
    return trace::combine(fingerprint_values(entries.indices()),
                          fingerprint_values(entries.values()));
  }
  at::Tensor values = tensor.cpu().resolve_conj().resolve_neg().contiguous();
  if (values._is_zerotensor()) values = values.clone();
  if (values.is_complex()) values = at::view_as_real(values);
  return trace::digest_elements({values.const_data_ptr(), values.numel(),
                                 static_cast<int>(values.element_size()),
                                 infinity_bits(values.scalar_type())});
}

}  // namespace

uint64_t digest_of(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.is_meta() || tensor.is_nested() ||
      tensor.key_set().has(c10::DispatchKey::Python)) {
    throw std::invalid_argument(
        "fingerprint: cannot read the values of an undefined, meta, nested or wrapper tensor");
  }
  const Unobserved unobserved;
  uint64_t digest = 0;
  for (const char letter : std::string_view(c10::toString(tensor.scalar_type()))) {
    digest = trace::combine(digest, letter);
  }
  digest = trace::combine(digest, tensor.dim());
  for (const int64_t size : tensor.sizes()) digest = trace::combine(digest, size);
  return trace::combine(digest, fingerprint_values(tensor.detach()));
}

}  // namespace bridge

std::string fingerprint(const std::vector<at::Tensor>& tensors) {
  uint64_t digest = 0;
  for (const at::Tensor& tensor : tensors)
    digest = trace::combine(digest, bridge::digest_of(tensor));
  return trace::to_hex(digest);
}

}  // namespace samebits
