// The sums follow docs/numerics.md, written here a second time, and near misses give other bits.
#include <gtest/gtest.h>

#include "arena.h"
#include "composite/reductions.h"
#include "spec/matmul.h"
#include "test_device.h"

namespace samebits::test {
namespace {

using Floats = std::vector<float>;

struct ChainRule {
  std::size_t length = 256;
  std::size_t group = 16;
  bool fused = true;
};

float chain_sum(const Floats& a, const Floats& b, const ChainRule& rule) {
  Floats totals(ceil_div(std::ssize(a), static_cast<int64_t>(rule.length)));
  for (std::size_t i = 0; i < a.size(); ++i) {
    float& total = totals[i / rule.length];
    total = rule.fused ? std::fma(a[i], b[i], total) : a[i] * b[i] + total;
  }
  while (totals.size() > 1) {
    Floats groups((totals.size() + rule.group - 1) / rule.group);
    for (std::size_t i = 0; i < totals.size(); ++i) groups[i / rule.group] += totals[i];
    totals = groups;
  }
  return totals[0] + 0.0F;
}

struct LaneRule {
  std::size_t block = 2048;
  std::size_t lanes = 32;
  bool by_halves = true;
};

float lane_sum(const Floats& x, const LaneRule& rule) {
  Floats totals;
  for (std::size_t first = 0; first < x.size(); first += rule.block) {
    Floats lanes(rule.lanes);
    for (std::size_t i = first; i < std::min(first + rule.block, x.size()); ++i) {
      lanes[i % rule.lanes] += x[i];
    }
    for (std::size_t half = rule.lanes / 2; half > 0; half /= 2) {
      for (std::size_t i = 0; i < half; ++i) {
        lanes[i] = rule.by_halves ? lanes[i] + lanes[i + half] : lanes[2 * i] + lanes[2 * i + 1];
      }
    }
    totals.push_back(lanes[0] + 0.0F);
  }
  return totals.size() == 1 ? totals[0] : lane_sum(totals, rule);
}

// One result for each of a range of lengths.
template <class Sum>
Floats over_lengths(Sum sum) {
  std::mt19937 engine(1);
  Floats results;
  for (const int length : {1, 31, 255, 256, 257, 1000, 2049, 4096, 4097, 9000, 65537, 70000}) {
    Floats a(length);
    Floats b(length);
    for (Floats* values : {&a, &b}) {
      for (float& value : *values) value = static_cast<float>(engine() >> 8) * 0x1p-23F - 1;
    }
    results.push_back(sum(a, b));
  }
  return results;
}

float dot_on(const Device& device, const Floats& a, const Floats& b) {
  float result = kNan;
  device.run(MatmulArgs<float>{{a.data(), Layout::contiguous({1, 1, std::ssize(a)})},
                               {b.data(), Layout::contiguous({1, std::ssize(b), 1})},
                               {&result, Layout::contiguous({1, 1, 1})}});
  return result;
}

float sum_on(const Device& device, const Floats& x) {
  float result = kNan;
  composite::sum(device, Term::value, composite::flat(x.data(), std::ssize(x)), 1, &result);
  return result;
}

TEST(Order, MatrixProductsAreChainSums) {
  const auto by = [](const ChainRule& rule) {
    return over_lengths([&](const Floats& a, const Floats& b) { return chain_sum(a, b, rule); });
  };
  for (const cpu::Isa& isa : cpu::available_isas()) {
    const TestDevice device(isa.name, 3);
    const Floats actual = over_lengths([&](auto& a, auto& b) { return dot_on(*device, a, b); });
    EXPECT_EQ(actual, by({})) << isa.name;
    EXPECT_NE(actual, by({.length = 128}));
    EXPECT_NE(actual, by({.group = 32}));
    EXPECT_NE(actual, by({.fused = false}));
  }
}

TEST(Order, ReductionsAreLaneSums) {
  const auto by = [](const LaneRule& rule) {
    return over_lengths([&](const Floats& x, const Floats&) { return lane_sum(x, rule); });
  };
  for (const cpu::Isa& isa : cpu::available_isas()) {
    const TestDevice device(isa.name, 3);
    const Floats actual = over_lengths([&](auto& x, auto&) { return sum_on(*device, x); });
    EXPECT_EQ(actual, by({})) << isa.name;
    EXPECT_NE(actual, by({.block = 4096}));
    EXPECT_NE(actual, by({.lanes = 16}));
    EXPECT_NE(actual, by({.by_halves = false}));
  }
}

TEST(Order, TrailingZerosChangeNothing) {
  const TestDevice device("");
  over_lengths([&](Floats a, Floats b) {
    const float dot = dot_on(*device, a, b);
    const float sum = sum_on(*device, a);
    a.resize(a.size() + 5000);
    b.resize(a.size());
    EXPECT_EQ(dot_on(*device, a, b), dot);
    EXPECT_EQ(sum_on(*device, a), sum);
    return dot;
  });
}

TEST(Order, ASumOfNegativeZerosIsPositive) {
  for (const cpu::Isa& isa : cpu::available_isas()) {
    const TestDevice device(isa.name);
    EXPECT_EQ(spec::to_bits(dot_on(*device, {-0x1p-100F}, {0x1p-100F})), 0);
    EXPECT_EQ(spec::to_bits(sum_on(*device, Floats(64, -0.0F))), 0);
  }
}

TEST(Order, SubnormalsSurviveTheCallersFlushToZero) {
  const Floats factors(3, 0x1p-70F);
  for (const cpu::Isa& isa : cpu::available_isas()) {
    const TestDevice device(isa.name);
    const uint64_t mode = cpu::float_mode();
    cpu::set_float_mode(mode | cpu::kFlushToZeroBits);
    const float dot = dot_on(*device, factors, factors);
    const uint64_t after = cpu::float_mode();
    cpu::set_float_mode(mode);
    EXPECT_EQ(dot, 0x3p-140F) << isa.name;
    EXPECT_EQ(after & cpu::kFlushToZeroBits, cpu::kFlushToZeroBits);
  }
}

}  // namespace
}  // namespace samebits::test
