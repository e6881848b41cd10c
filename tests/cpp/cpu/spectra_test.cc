// The QR iteration runs on the host alone, so it is no family of the shared cases.
#include "spec/spectra.h"

#include <gtest/gtest.h>

#include "cases.h"
#include "test_device.h"
#include "trace/digest.h"

namespace samebits::test {
namespace {

// Some have repeated or zero columns, or several strips of rows.
uint64_t spectra_digest(int seed, const Device& device) {
  Arena arena(seed);
  const int64_t batch = arena.size(3);
  const int64_t order = arena.one_in(8) ? arena.between(130, 150) : arena.size(45);
  const bool symmetric = arena.one_in(2);
  const int64_t rows = symmetric ? order : order + arena.size(arena.one_in(8) ? 2100 : 30) - 1;
  const Matrices a = arena.tensor<double>({batch, rows, order});
  for (int64_t m = 0, copied = arena.between(0, 3 * order); m < batch && copied < order; ++m) {
    for (int64_t row = 0; row < rows; ++row) a(m, row, copied) = m == 0 ? a(m, row, 0) : 0;
  }
  const auto by_columns = [&](int64_t height, int64_t width) {
    return arena.tensor<double>({batch, width, height}, contiguous).transpose(1, 2);
  };
  std::vector<SpectrumStatus> status(batch);
  const Spectra spectra{a, arena.tensor<double>({batch, order}), 0x1p-20, status.data()};
  EXPECT_TRUE(symmetric ? device.try_run(EigenArgs{spectra, by_columns(order, order)})
                        : device.try_run(SvdArgs{spectra, by_columns(rows, lesser(rows, order + 5)),
                                                 by_columns(order, order)}));
  uint64_t digest = 0;
  for (const uint64_t part : arena.digests()) digest = trace::combine(digest, part);
  for (const SpectrumStatus one : status) digest = trace::combine(digest, static_cast<int>(one));
  return digest;
}

constexpr int kSpectraCases = 40;

TEST(Spectra, EqualTheScalarStepsOnAnyThreads) {
  for (int seed = 0; seed < scaled(kSpectraCases); ++seed) {
    const uint64_t expected = spectra_digest(seed, *TestDevice("scalar"));
    for (const cpu::Isa& isa : cpu::available_isas()) {
      if (isa.simd == nullptr) continue;
      for (const int threads : {1, 3}) {
        ASSERT_EQ(spectra_digest(seed, *TestDevice(isa.name, threads, seed % 3 != 0)), expected)
            << "seed " << seed << " on " << isa.name << " with " << threads << " threads";
      }
    }
  }
}

TEST(Spectra, GiveGoldenDigest) {
  uint64_t digest = 0;
  for (int seed = 0; seed < kSpectraCases; ++seed) {
    digest = trace::combine(digest, spectra_digest(seed, *TestDevice("")));
  }
  EXPECT_EQ(trace::to_hex(digest), "e82d76cb0269b5df");
}

}  // namespace
}  // namespace samebits::test
