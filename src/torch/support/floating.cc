#include "torch/support/floating.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

namespace samebits::bridge {
namespace {

template <class T>
Tensor upload_array(const Tensor& like, at::ArrayRef<T> values) {
  static_assert(sizeof(T) == sizeof(uint64_t));
  Tensor array = allocate_as(like, {std::ssize(values)}, c10::CppTypeToScalarType<T>());
  if (like.is_cuda()) {
    const DeviceScope scope(like.device());
    DeviceScope::gpu()->upload(static_cast<uint64_t*>(array.mutable_data_ptr()),
                               {reinterpret_cast<const uint64_t*>(values.data()), values.size()});
  } else if (like.is_cpu()) {
    std::copy(values.begin(), values.end(), array.mutable_data_ptr<T>());
  }
  return array;
}

}  // namespace

Tensor count_up(const Tensor& like, int64_t count) {
  return at::arange(count, at::TensorOptions(like.device()).dtype(at::kLong));
}

Tensor upload(const Tensor& like, at::IntArrayRef values) { return upload_array(like, values); }
Tensor upload(const Tensor& like, at::ArrayRef<double> values) {
  return upload_array(like, values);
}

Tensor in_parts(int64_t rows, int64_t elements_each, int64_t dim,
                const std::function<Tensor(int64_t, int64_t)>& part) {
  constexpr int64_t kElements = 1 << 22;
  const int64_t step = ceil_div(kElements, std::max<int64_t>(elements_each, 1));
  if (rows <= step) return part(0, rows);
  std::vector<Tensor> parts;
  for (int64_t first = 0; first < rows; first += step) {
    parts.push_back(part(first, lesser(step, rows - first)));
  }
  return at::cat(parts, dim);
}

}  // namespace samebits::bridge
