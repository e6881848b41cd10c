#include "spec/random.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numbers>

#include "test_device.h"

namespace samebits::test {
namespace {

constexpr int64_t kCount = 1 << 18;

std::array<uint32_t, 4> philox(uint64_t key, spec::PhiloxBlock counter) {
  return std::to_array(spec::philox(key, counter).words);
}

std::vector<float> draw(Distribution distribution, uint64_t key) {
  std::vector<float> values(kCount);
  TestDevice("")->run(RandomArgs{distribution, key, kCount, values.data()});
  return values;
}

// Kolmogorov's statistic, which exceeds 1.95 by chance once in a thousand.
double distance(std::vector<float> values, double (*cdf)(double)) {
  std::sort(values.begin(), values.end());
  double largest = 0;
  for (int64_t i = 0; i < kCount; ++i) {
    largest = std::max(largest, std::abs(cdf(values[i]) - (static_cast<double>(i) + 0.5) / kCount));
  }
  return largest * std::sqrt(kCount);
}

double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

// In standard deviations, for standard normal values.
double correlation(const std::vector<float>& a, const std::vector<float>& b, int64_t lag) {
  double sum = 0;
  for (int64_t i = lag; i < kCount; ++i) sum += double{a[i]} * b[i - lag];
  return std::abs(sum) / std::sqrt(kCount);
}

// The known answers that Salmon et al. publish with Random123.
TEST(Philox, GivesTheKnownAnswers) {
  using Words = std::array<uint32_t, 4>;
  EXPECT_EQ(philox(0, {}), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox(~uint64_t{0}, {{~0U, ~0U, ~0U, ~0U}}),
            (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(philox(0x299f31d0a4093822, {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}}),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Philox, FillsTakeTheWordsInOrder) {
  const std::vector<float> values = draw(Distribution::uniform, 0);
  EXPECT_EQ(values[0], 0x6627e8p-24F);
  EXPECT_EQ(values[3], 0x9b00dbp-24F);
  EXPECT_EQ(values[4 * 1000 + 2], static_cast<float>(philox(0, {{1000}})[2] >> 8) * 0x1p-24F);
}

TEST(Distributions, UniformIsUniform) {
  const std::vector<float> values = draw(Distribution::uniform, 1);
  EXPECT_LT(distance(values, [](double x) { return x; }), 1.95);
  EXPECT_GT(distance(values, [](double x) { return x * 0.99; }), 1.95);
  EXPECT_LT(spec::unit_uniform(int32_t{-1}), 1);
}

TEST(Distributions, NormalIsNormal) {
  const std::vector<float> values = draw(Distribution::normal, 2);
  EXPECT_LT(distance(values, normal_cdf), 1.95);
  EXPECT_GT(distance(values, [](double x) { return normal_cdf(x * 1.03); }), 1.95);
}

TEST(Distributions, NormalTailsHaveTheirProbabilities) {
  for (int32_t word = 0; word < (1 << 30); word += word / 8 + 1) {
    const double beyond = (word + 0.5) * 0x1p-31;
    EXPECT_NEAR(2 * normal_cdf(-spec::standard_normal(word)) / beyond, 1, 2e-5) << word;
    EXPECT_EQ(spec::standard_normal(word | INT32_MIN), -spec::standard_normal(word));
  }
}

TEST(Distributions, NeighboursAndNeighbouringKeysAreUncorrelated) {
  const std::vector<float> values = draw(Distribution::normal, 3);
  for (const int64_t lag : {1, 2, 3, 4, 16, 64, 1024})
    EXPECT_LT(correlation(values, values, lag), 4);
  EXPECT_LT(correlation(values, draw(Distribution::normal, 4), 0), 4);
  EXPECT_LT(correlation(values, draw(Distribution::normal, 3 + (uint64_t{1} << 32)), 0), 4);
}

TEST(Distributions, BernoulliHitsAtItsRate) {
  std::vector<std::uint8_t> mask(kCount);
  for (const float probability : {0.0F, 0.01F, 0.5F, 0.9F, 1.0F}) {
    TestDevice("")->run(RandomArgs{Distribution::bernoulli, 5, kCount, mask.data(), probability});
    EXPECT_NEAR(static_cast<double>(std::count(mask.begin(), mask.end(), 1)), probability * kCount,
                4 * std::sqrt(kCount * probability * (1 - probability)));
  }
}

}  // namespace
}  // namespace samebits::test
