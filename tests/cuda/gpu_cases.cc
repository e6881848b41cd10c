#include "gpu_cases.h"

#include "cuda/backend.h"
#include "ops/pointwise.h"
#include "ops/windows.h"
#include "spec/attention.h"
#include "spec/matmul.h"
#include "spec/softmax.h"
#include "test_device.h"

namespace samebits::test {
namespace {

using enum Arena::Strides;

// Rows that start on 16 bytes, which the other cases' guards prevent.
Output aligned(Arena& arena, const Layout& shape) {
  float* data = arena.array(shape.count() + 3);
  while (reinterpret_cast<std::uintptr_t>(data) % 16 != 0) ++data;
  return {data, shape.packed()};
}

void aligned_matmul(Arena& arena, const Device& device) {
  const int64_t batch = arena.size(2);
  const auto size = [&](int64_t most) { return 4 * arena.between(1, most / 4); };
  const std::vector<int64_t> s{size(300), size(300), size(600)};
  const auto matrix = [&](int64_t m, int64_t n) {
    return arena.one_in(2) ? aligned(arena, Layout::contiguous({batch, m, n}))
                           : aligned(arena, Layout::contiguous({batch, n, m})).transpose(1, 2);
  };
  device.run(MatmulArgs{matrix(s[0], s[2]), matrix(s[2], s[1]), matrix(s[0], s[1]),
                        arena.one_in(2) ? matrix(s[0], s[1]) : Output()});
}

// Several tiles each way, and several chains.
void wide_convolution(Arena& arena, const Device& device) {
  const int64_t inputs = arena.between(20, 150);
  const int64_t outputs = arena.between(20, 150);
  const int64_t stride = arena.size(2);
  const int64_t dilation = arena.size(3);
  const int64_t length = arena.between(70, 200);
  const ConvolutionShape shape{1, {{1, 1, stride}}, {{0, 0, dilation}}, {{1, 1, dilation}}};
  device.run(ConvolutionArgs{static_cast<ConvolutionPass>(arena.between(0, 2)), shape,
                             arena.tensor({2, inputs, 1, 1, length}),
                             arena.tensor({outputs, inputs, 1, 1, 3}),
                             arena.tensor({2, outputs, 1, 1, (length - 1) / stride + 1})});
}

// Too far to reach with 32-bit coordinates.
void far_convolution(Arena& arena, const Device& device) {
  const int64_t far = int64_t{1} << 31;
  const ConvolutionShape shape{1, {{1, 1, 1}}, {{0, 0, far}}, {{1, 1, far}}};
  // The CPU's tuned kernel would make room for the padding.
  const TestDevice spec("scalar");
  const bool is_gpu = dynamic_cast<const cuda::Backend*>(&device) != nullptr;
  (is_gpu ? device : *spec)
      .run(ConvolutionArgs{static_cast<ConvolutionPass>(arena.between(0, 2)), shape,
                           arena.tensor({2, 3, 1, 2, 9}), arena.tensor({4, 3, 1, 1, 3}),
                           arena.tensor({2, 4, 1, 2, 9})});
}

// Several panels or chains of features, or more keys or queries than one group of chains holds.
void large_attention(Arena& arena, const Device& device) {
  const int64_t kind = arena.between(0, 3);
  const int64_t features = kind == 0 ? arena.between(60, 300) : 4 * arena.size(4);
  const int64_t values = kind == 0 ? arena.between(60, 300) : 4 * arena.size(4);
  const int64_t queries = kind == 1 ? arena.between(2100, 2300) : arena.between(1, 150);
  const int64_t keys = kind == 2 ? arena.between(4100, 4500) : arena.between(1, 200);
  const auto per_query = [&](int64_t width) {
    return aligned(arena, Layout::contiguous({1, 2, queries, width}));
  };
  const auto per_key = [&](int64_t width) {
    return aligned(arena, Layout::contiguous({1, 1, keys, width}));
  };
  const AttentionArgs args{per_query(features),
                           per_key(features),
                           per_key(values),
                           {},
                           kind != 2 && arena.one_in(2),
                           0.01F,
                           1,
                           1,
                           0,
                           per_query(values),
                           per_query(2)};
  device.run(args);
  device.run(AttentionGradientArgs{args, per_query(values), per_query(features), per_key(features),
                                   per_key(values)});
}

void huge_softmax(Arena& arena, const Device& device) {
  const int64_t length = kSumBlock * kSumBlock + arena.between(-1, 1);
  device.run(
      SoftmaxArgs{arena.one_in(2), 1, length, arena.array(length), nullptr, arena.array(length)});
}

// Too many taps to send as a kernel's arguments.
void long_windows(Arena& arena, const Device& device) {
  const int64_t inputs = arena.between(300, 9000);
  const ops::Windows windows{ops::Taps(), ops::Taps(), ops::adaptive_taps(inputs, inputs / 2)};
  const Input x = arena.tensor({1, 2, 1, 1, inputs});
  ops::window_sums(device, windows, x, arena.tensor({1, 2, 1, 1, inputs / 2}));
}

// x += y * c on many tensors: together on a GPU, and one by one on the CPU.
void many_maps(Arena& arena, const Device& device) {
  const Function function = arena.one_in(4) ? Function::elu : Function::addcmul;
  const Output shared = {arena.array(1), {{1, 0}}};
  const double constant = arena.value();
  const auto* gpu = dynamic_cast<const cuda::Backend*>(&device);
  std::vector<cuda::MapTensors> entries;
  MapArgs model{};
  for (int64_t left = arena.size(100); left > 0; --left) {
    const int64_t count = arena.one_in(10) ? 0 : arena.size(3000);
    const Output x = aligned(arena, {{count, 1}});
    const Output y = ops::flat(arena.array(count), count);
    const Output c{shared.data, {{count, 0}}};
    model = {function, Type::float32, x, {x, y, c, constant}};
    entries.push_back({{x.data, x.data, y.data, c.data}, count});
    if (gpu == nullptr) device.run(model);
  }
  if (gpu != nullptr) gpu->run_for_all(model, entries);
}

constexpr Family kGpuFamilies[] = {
    {"aligned_matmul", aligned_matmul, 24},
    {"wide_convolution", wide_convolution, 36},
    {"far_convolution", far_convolution, 9},
    {"large_attention", large_attention, 12},
    {"huge_softmax", huge_softmax, 3},
    {"long_windows", long_windows, 6},
    {"many_maps", many_maps, 20},
};

}  // namespace

std::span<const Family> gpu_families() { return kGpuFamilies; }

}  // namespace samebits::test
