// Every tuned kernel gives the specification's bits, and the specification gives the golden ones.
#include <gtest/gtest.h>

#include <map>

#include "cases.h"
#include "test_device.h"
#include "trace/digest.h"

namespace samebits::test {
namespace {

// Each covers the cases of one family. Those of invariant attention are for numerics 2.
const std::map<std::string_view, std::string_view> kGolden = {
    {"map", "a5af5aeae2fbd677"},
    {"copy", "476482659d9371b5"},
    {"reduce", "a88f9f17a15f048b"},
    {"reduce_float64", "2603e1923d527939"},
    {"long_sum", "e3a749862e12b36c"},
    {"matmul", "a9e5b4e307db099e"},
    {"large_matmul", "6df931d5eaef6016"},
    {"convolution", "d2bc1a73413a88e9"},
    {"windows", "84ccead6871e68ef"},
    {"scatter", "499d7cd1a9462c64"},
    {"softmax", "dbdb764e7c0454e9"},
    {"attention", "78903701aa3e329d"},
    {"recurrent", "1d9c0729667a9957"},
    {"normalization", "1cc450d1466d74aa"},
    {"random", "5d80dad124abbda2"},
    {"digest", "cd686e30c53a8fb3"},
    {"rare_map", "fd9f85c80c4901be"},
    {"thin_matmul", "949ad47222157566"},
    {"tall_matmul", "00e37a8750bf2e10"},
    {"blocked_attention", "b9faf44454955ef2"},
    {"layer_norm", "f5d2e730611b7b6a"},
    {"range", "440ce49d8a621e7b"},
    {"range_float64", "a02caef9b411f54a"},
    {"copy_float64", "c18d4559fdaa5c26"},
    {"matmul_float64", "b5c261774b5522dc"},
    {"large_matmul_float64", "ff8d99d51bd04592"},
    {"tall_matmul_float64", "f4aae8b29eee7918"},
    {"thin_matmul_float64", "e6b0dc861e971b26"},
    {"convolution_float64", "9e966d88d07024cb"},
    {"windows_float64", "6649cd7a1b906d01"},
    {"scatter_float64", "a5af6a6c6ebd7777"},
    {"softmax_float64", "7f55c1e3ef37289d"},
    {"recurrent_float64", "4cdcf33c95d32704"},
    {"normalization_float64", "5e60d15054091e58"},
    {"layer_norm_float64", "6f27f83bb457ff6e"},
    {"matmul_float16", "6b25fce1d93930b9"},
    {"tall_matmul_float16", "3436a635edb245ac"},
    {"thin_matmul_float16", "fd931d018d1ed1e5"},
    {"matmul_bfloat16", "9c973e0f4214d269"},
    {"tall_matmul_bfloat16", "8a13893ceb8a77a2"},
    {"thin_matmul_bfloat16", "6d85fc988fb14078"},
    {"optimizer", "dbfc72c8c7395161"},
    {"optimizer_float64", "b8455983a7d63b45"},
    {"function_ranges", "6266c2e37431706a"},
    {"function_ranges_float64", "916e66534c0719dd"},
    {"long_extremes", "bcb25cb785d8b726"},
    {"long_extremes_float64", "2d7be17a3b44c762"},
    {"samples", "8704146d0e5adc3e"},
    {"bessel_functions", "56cb10a18911a1e5"},
    {"digamma_ranges", "63c94e5fd80209a6"},
    {"rare_function_ranges", "fef450fe4e128dd3"},
    {"rare_function_ranges_float64", "c37773294eae155f"},
    {"sum_float16", "bcc55bfa2e359239"},
    {"sum_bfloat16", "e49ba4a6452f2ea0"},
    {"fourier", "6383ce23e024b24e"},
    {"fourier_float64", "b35fd831f6e806a0"},
    {"decoding", "8ccaea0c56c7f80b"},
    {"reflections", "5dba17c57a37aba6"},
    {"lu", "9951c923a91f01b1"},
    {"jacobi", "9918ebab502608c9"},
    {"layer_norm_bfloat16", "655d8edae03158a8"},
    {"column_softmax", "a7b4ba231004ddd5"},
    {"column_softmax_float64", "fb92825a7b4d4596"},
    {"softmax_float16", "fbd87bf59b60c8a6"},
    {"plane_convolution", "42ee80ef1e52cced"},
    {"plane_convolution_float64", "f73ca2e18ad8715a"},
    {"scattered_maxima", "d273dd43965ceaab"},
    {"batch_norm", "53610cc3b00a1c02"},
    {"batch_norm_float64", "a1c7cefd74e74e62"},
    {"recurrent_in_panels", "62054bfd7242a892"},
    {"small_matmul", "3ec58cd0c8a3ca21"},
    {"small_matmul_float64", "48c023756a0a964c"},
    {"dot", "879460ef76663f4b"},
    {"depthwise", "c28ba808feeff950"},
    {"depthwise_float64", "384fd7852940348f"},
    {"invariant_attention", "f9a234d11e05c1f5"},
    {"invariant_attention_float64", "9f510ebda6deee14"},
};

Arena run_case(const Family& family, int seed, const Device& device) {
  Arena arena(seed);
  family.run(arena, device);
  return arena;
}

TEST(Arena, FindsAnyChangedBitButTakesNansForOneValue) {
  Arena first(1), second(1);
  first.array(5);
  second.array(5);
  float* x = first.array(9);
  float* y = second.array(9);
  EXPECT_EQ(first.first_difference(second), std::nullopt);
  x[8] = kNan;
  y[8] = -kNan;
  EXPECT_EQ(first.first_difference(second), std::nullopt);
  x[3] = 0.0F;
  y[3] = -0.0F;
  EXPECT_EQ(first.first_difference(second), 1);
  y[3] = 0.0F;
  second.array(1);
  EXPECT_EQ(first.first_difference(second), 2);
}

class Kernel : public testing::TestWithParam<Family> {};

TEST_P(Kernel, EqualsSpecOnAnyThreads) {
  const TestDevice spec("scalar");
  for (int seed = 0; seed < scaled(GetParam().cases); ++seed) {
    const Arena expected = run_case(GetParam(), seed, *spec);
    for (const cpu::Isa& isa : cpu::available_isas()) {
      for (const int threads : {1, 2, 3, 7}) {
        if (isa.simd == nullptr && threads != 3) continue;
        const TestDevice device(isa.name, threads, /*flush_to_zero=*/seed % 3 != 0);
        ASSERT_EQ(run_case(GetParam(), seed, *device).first_difference(expected), std::nullopt)
            << "seed " << seed << " on " << isa.name << " with " << threads << " threads";
      }
    }
  }
}

TEST_P(Kernel, GivesGoldenDigest) {
  const TestDevice device("");
  uint64_t digest = 0;
  for (int seed = 0; seed < GetParam().cases; ++seed) {
    for (const uint64_t part : run_case(GetParam(), seed, *device).digests()) {
      digest = trace::combine(digest, part);
    }
  }
  EXPECT_EQ(trace::to_hex(digest), kGolden.at(GetParam().name));
}

INSTANTIATE_TEST_SUITE_P(, Kernel, testing::ValuesIn(families().begin(), families().end()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace samebits::test
