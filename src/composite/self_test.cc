#include "composite/self_test.h"

#include "composite/reductions.h"
#include "spec/attention.h"
#include "spec/convolution.h"
#include "spec/digest.h"
#include "spec/matmul.h"
#include "spec/softmax.h"

namespace samebits::composite {

// Each step reads what the one before wrote, and all of it is digested at the end.
uint64_t run_self_test(const Device& device) {
  constexpr int64_t kRows = 8;
  constexpr int64_t kLength = 300;
  constexpr int64_t kPart = kRows * kLength;
  constexpr int64_t kParts = 10;
  const Scratch<float> memory(device, kParts * kPart);
  const auto part = [&](int64_t number, auto... sizes) {
    return Output<float>{memory.data + number * kPart, sizeof...(sizes) > 0
                                                           ? Layout::contiguous({1, sizes...})
                                                           : Layout{{kPart, 1}}};
  };
  const auto matrix = [&](int64_t number) { return part(number, kRows, kLength); };
  const auto signal = [&](int64_t number) { return part(number, kRows, 1, 1, kLength); };
  const auto heads = [&](int64_t number) { return part(number, 2, 60, 20); };

  device.run(RandomArgs{Distribution::normal, 1, kParts * kPart, memory.data});
  map(device, Function::gelu, part(1), {part(0)});
  map(device, Function::multiply_twice, part(2), {part(1), 0x1p-100, 0x1p-30});  // subnormal
  map(device, Function::addcdiv, part(3), {part(3), part(1), part(0), 0.3});
  device.run(MatmulArgs<float>{matrix(1), matrix(3).transpose(1, 2), part(4, kRows, kRows)});
  device.run(ConvolutionArgs<float>{ConvolutionPass::forward,
                                    {1, {{1, 1, 1}}, {{0, 0, 2}}, {{1, 1, 2}}},
                                    signal(1),
                                    {part(4).data, Layout::contiguous({kRows, kRows, 1, 1, 3})},
                                    signal(5)});
  device.run(SoftmaxArgs<float>{true, kRows, kLength, part(5).data, nullptr, part(6).data});
  device.run(AttentionArgs<float>{
      heads(0), heads(1), heads(6), {}, true, 0.25F, 0.5F, 2, 1, heads(7), part(8, 2, 60, 2)});
  sum<float>(device, Term::square, part(7), 0b1, part(9).data);
  map(device, Function::sqrt, part(9), {part(9)});
  uint64_t digest = 0;
  device.run(
      DigestArgs{memory.data, memory.layout, sizeof(float), infinity_bits(Type::float32), &digest});
  return digest;
}

}  // namespace samebits::composite
