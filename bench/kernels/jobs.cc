#include "jobs.h"

#include <list>

#include "cpu/buffer.h"
#include "spec/attention.h"
#include "spec/convolution.h"
#include "spec/matmul.h"
#include "spec/reduce.h"
#include "spec/softmax.h"
#include "spec/windows.h"

namespace samebits::bench {
namespace {

using enum ConvolutionPass;

// Lasts as long as the process.
Output<float> tensor(std::initializer_list<int64_t> sizes) {
  static std::list<cpu::Buffer<float>> memory;
  const Layout layout = Layout::contiguous(sizes);
  float* data = memory.emplace_back(cpu::allocate<float>(layout.count())).get();
  for (int64_t i = 0; i < layout.count(); ++i) data[i] = static_cast<float>(i % 101 - 50) / 64;
  return {data, layout};
}

template <class Args>
Job job(std::string name, int64_t multiply_adds, std::initializer_list<Input<float>> tensors,
        Args args) {
  double bytes = 0;
  for (const Input<float>& view : tensors) bytes += 4.0 * static_cast<double>(view.layout.count());
  return {std::move(name), static_cast<double>(multiply_adds), bytes,
          [args](const Device& device) { device.run(args); }};
}

Job product(std::string name, int64_t rows, int64_t depth, int64_t columns, bool transposed) {
  const Output<float> a = tensor({1, rows, depth});
  const Output<float> b =
      transposed ? tensor({1, columns, depth}).transpose(1, 2) : tensor({1, depth, columns});
  const Output<float> out = tensor({1, rows, columns});
  return job(std::move(name), rows * depth * columns, {a, b, out}, MatmulArgs<float>{a, b, out});
}

// 3 by 3, keeping the size and the channels.
Job convolution(std::string name, ConvolutionPass pass, int64_t samples, int64_t channels,
                int64_t side, int64_t groups = 1) {
  const Output<float> x = tensor({samples, channels, 1, side, side});
  const Output<float> w = tensor({channels, channels / groups, 1, 3, 3});
  const Output<float> y = tensor({samples, channels, 1, side, side});
  const ConvolutionShape shape{groups, {{1, 1, 1}}, {{0, 1, 1}}, {{1, 1, 1}}};
  return job(std::move(name), samples * side * side * w.layout.count(), {x, w, y},
             ConvolutionArgs<float>{pass, shape, x, w, y});
}

Job attention(std::string name, bool gradients, int64_t heads, int64_t length) {
  constexpr int64_t kFeatures = 64;
  const auto rows = [&] { return tensor({1, heads, length, kFeatures}); };
  const AttentionArgs<float> args{
      rows(), rows(), rows(), {}, false, 0.125F, 1, 1, 0, rows(), tensor({1, heads, length, 2})};
  const int64_t one_product = heads * length * length * kFeatures;
  const Input<float> one = args.q;
  if (!gradients) return job(std::move(name), 2 * one_product, {one, one, one, one}, args);
  // Statistics that keep the probabilities in range.
  std::fill_n(args.statistics.data, args.statistics.layout.count(), 8.0F);
  return job(std::move(name), 5 * one_product, {one, one, one, one, one, one, one, one},
             AttentionGradientArgs<float>{args, rows(), rows(), rows(), rows(), {}});
}

// The mean of each 2 by 2.
Job pooling(std::string name, int64_t planes, int64_t side) {
  static const std::vector<float> halves(4096, 0.5F);
  static std::vector<int64_t> counting;
  static std::vector<int64_t> even;
  for (auto i = std::ssize(even); i < std::ssize(halves); ++i) {
    counting.push_back(i);
    even.push_back(2 * i);
  }
  const Output<float> x = tensor({1, planes, 1, side, side});
  const Output<float> out = tensor({1, planes, 1, side / 2, side / 2});
  static constexpr float kOne = 1;
  const AxisTaps<float> pairs{even.data(), counting.data(), halves.data()};
  return job(std::move(name), 0, {x, out},
             WindowArgs<float>{x, out, {{counting.data(), counting.data(), &kOne}, pairs, pairs}});
}

Job sum(std::string name, const Input<float>& x, uint32_t dims) {
  const Lines<const float> lines = lines_of(x, dims);
  return job(
      std::move(name), 0, {x},
      SumArgs<float>{Term::value, lines, lines, nullptr, tensor({lines.lines.count()}).data});
}

}  // namespace

std::vector<Job> large_jobs() {
  constexpr int64_t kSide = 6144;
  const Output<float> x = tensor({kSide, kSide});
  const Output<float> y = tensor({kSide, kSide});
  const auto pointwise = [&](std::string name, Function function) {
    return job(std::move(name), 0, {x, y}, MapArgs{function, Type::float32, y, {x, 0.5}});
  };
  return {
      product("product, 1024 cubed", 1024, 1024, 1024, false),
      product("linear layer, 256 by 1024 by 4096", 256, 1024, 4096, true),
      convolution("3x3 convolution, forward", forward, 8, 128, 28),
      convolution("3x3 convolution, input gradient", input_gradient, 8, 128, 28),
      convolution("3x3 convolution, weight gradient", weight_gradient, 8, 128, 28),
      attention("attention, forward", false, 8, 1024),
      attention("attention, gradients", true, 8, 1024),
      product("vector times matrix", 1, kSide, kSide, false),
      product("matrix times vector", 1, kSide, kSide, true),
      convolution("depthwise convolution, forward", forward, 32, 192, 56, 192),
      pooling("average pooling", 8192, 64),
      pointwise("multiply", Function::multiply),
      pointwise("tanh", Function::tanh),
      sum("sums of rows", x, 0b10),
      sum("sums of columns", x, 0b01),
      job("softmax", 0, {x, y}, SoftmaxArgs<float>{false, kSide, kSide, x.data, nullptr, y.data}),
  };
}

std::vector<Job> narrow_jobs() {
  return {
      product("linear layer, one row, 4096 by 4096", 1, 4096, 4096, true),
      product("weight gradient, 16 by 16 from 2^18 rows", 16, 1 << 18, 16, false),
      product("dot product of 2^23", 1, 1 << 23, 1, true),
      convolution("convolution, one sample, 128 by 56 by 56", forward, 1, 128, 56),
      convolution("its weight gradient", weight_gradient, 1, 128, 56),
      convolution("weight gradient, 8 by 8 by 3 by 3", weight_gradient, 32, 8, 112),
      convolution("depthwise weight gradient, 32 channels", weight_gradient, 8, 32, 112, 32),
      attention("attention, one head of 4096", false, 1, 4096),
      attention("attention gradients, four heads of 4096", true, 4, 4096),
      pooling("pooling, one sample, 32 by 512 by 512", 32, 512),
      sum("one sum of 2^23", tensor({1 << 23}), 0b1),
  };
}

}  // namespace samebits::bench
