// The recording format, against cut, damaged and hostile files.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <chrono>
#include <filesystem>
#include <random>
#include <sstream>

#include "trace/compare.h"
#include "trace/encoding.h"
#include "trace/expectation.h"
#include "trace/writer.h"

namespace samebits::trace {
namespace {

// A training loop in which each op reads the one before it.
struct Script {
  uint64_t steps = 3;
  uint64_t ops_per_step = 4;
  uint64_t faulty_op = UINT64_MAX;
  bool validates = false;
};

class Recordings : public testing::Test {
 protected:
  Recordings() { std::filesystem::create_directory(folder_); }
  ~Recordings() override {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::string record(const std::string& name, const Script& script) {
    static const Name kOp("aten::mm"), kType("float32"), kTrain("train.py:7"), kWeight("weight");
    std::string path = folder_ / name;
    Writer writer(creat(path.c_str(), 0600), {{"light", "no"}});
    Op op{.name = &kOp,
          .line = &kTrain,
          .inputs = {{0, &kType, "\x08\x03", 1}},
          .outputs = {{0, &kType, "\x08\x03"}}};
    uint64_t value = 1;
    for (uint64_t step = 0, index = 0; step < script.steps; ++step) {
      for (uint64_t i = 0; i < script.ops_per_step; ++i, ++index) {
        op.stack = i;
        op.inputs[0].digest = value;
        op.outputs[0].digest = value = combine(value, index == script.faulty_op ? 1 : 0);
        writer.write(op);
      }
      writer.write(Step{value, &kTrain, {{&kWeight, value}}});
      if (!script.validates) continue;
      op.stack = op.outputs[0].digest = ~step;
      writer.write(op);
    }
    writer.write(Note{&kOp, &kTrain, &kType, 1, 2});
    writer.write(Timing{&kWeight, &kOp, 3, 4});
    writer.finish();
    return path;
  }

  std::string save(const std::string& bytes) const {
    std::string path = folder_ / "changed";
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  static std::string bytes_of(const std::string& path) {
    std::ostringstream bytes;
    bytes << std::ifstream(path, std::ios::binary).rdbuf();
    return bytes.str();
  }

  static std::string refusal(const std::string& path) {
    try {
      survey({path});
    } catch (const Unreadable& error) {
      return error.what();
    }
    return "";
  }

  static constexpr std::size_t kHeader = kMagic.size() + sizeof(uint32_t);

 private:
  std::filesystem::path folder_ = testing::TempDir() + "samebits-" + std::to_string(getpid());
};

TEST_F(Recordings, AFaultIsFoundPastOpsThatOneRunLacks) {
  const std::string plain = record("plain", {});
  const Comparison same = compare({plain}, {record("validated", {.validates = true})});
  EXPECT_EQ(same.outcome, Outcome::same);
  const Comparison result =
      compare({plain}, {record("faulty", {.faulty_op = 9, .validates = true})});
  ASSERT_EQ(result.outcome, Outcome::different);
  EXPECT_EQ(result.cause->kind, "kernel");
  EXPECT_EQ(result.cause->first->step, 2);
  EXPECT_EQ(result.cause->first->outputs[0].shape, "float32[8, 3]");
  EXPECT_EQ(result.equal_steps, 2);
}

TEST_F(Recordings, AFileCutAnywhereReadsUpToItsLastWholeRecord) {
  const std::string whole = record("whole", {});
  const std::string bytes = bytes_of(whole);
  uint64_t ops = 0;
  for (std::size_t size = kHeader; size < bytes.size(); ++size) {
    const Comparison result = compare({whole}, {save(bytes.substr(0, size))});
    ASSERT_TRUE(result.surveys[1].cut_short) << size;
    ASSERT_EQ(result.outcome, Outcome::unknown) << size;
    ASSERT_LE(result.surveys[1].ops - ops, 1);
    ops = result.surveys[1].ops;
  }
  EXPECT_EQ(ops, 12);
}

TEST_F(Recordings, AFlippedBitAnywhereIsRefused) {
  const std::string bytes = bytes_of(record("whole", {}));
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] = static_cast<char>(damaged[at] ^ 1 << at % 8);
    ASSERT_NE(refusal(save(damaged)), "") << at;
  }
}

TEST_F(Recordings, OtherFilesAreRefusedByName) {
  const auto says = [](const std::string& path, const char* words) {
    return refusal(path).starts_with(path) && refusal(path).find(words) != std::string::npos;
  };
  std::string newer(kMagic);
  put_word(newer, kFormatVersion + 1);
  EXPECT_TRUE(says(save(newer), "Upgrade samebits"));
  EXPECT_TRUE(says(save("import torch\nimport samebits\n"), "not a samebits recording"));
  EXPECT_TRUE(says(save(""), "empty"));
  EXPECT_TRUE(says(save(bytes_of(record("whole", {})) + "more"), "after its end"));
  EXPECT_TRUE(says("/dev/zero", "not a file"));
  EXPECT_TRUE(says(save("") + ".missing", "No such file"));
}

// Changes whole records and repairs their checksums, so that the damage reaches the decoder and the
// comparison. The sanitizer build makes this a search for memory errors.
TEST_F(Recordings, FuzzedRecordsAreReadOrRefused) {
  const std::string whole = record("whole", {.faulty_op = 5, .validates = true});
  const std::string bytes = bytes_of(whole);
  std::vector<std::string> records;
  for (Fields fields(std::string_view(bytes).substr(kHeader)); !fields.empty(); fields.take(4)) {
    records.emplace_back(fields.take(fields.word<uint32_t>() & 0xffffff));
  }
  std::mt19937 random(1);
  int refused = 0;
  int different = 0;
  for (int round = 0; round < 3000; ++round) {
    std::vector<std::string> changed = records;
    for (auto changes = 1 + random() % 3; changes > 0; --changes) {
      std::string& record = changed[random() % changed.size()];
      const std::size_t at = random() % record.size();
      switch (random() % 5) {
        case 0: record = records[random() % records.size()]; break;
        case 1: record.insert(at, random() % 11, '\xff'); break;
        case 2: record.resize(at + 1); break;
        default: record[at] = static_cast<char>(random() % 2 == 0 ? random() : random() % 8);
      }
    }
    std::string file = bytes.substr(0, kHeader);
    for (const std::string& record : changed) {
      put_word(file, framed_length(static_cast<uint32_t>(record.size())));
      put_word(file += record, checksum(record));
    }
    try {
      const std::string path = save(file);
      const Comparison result =
          round % 2 == 0 ? compare({whole}, {path}) : compare({path}, {whole});
      different += result.outcome == Outcome::different ? 1 : 0;
      Expectation expectation({path});
      Reader reader({whole});
      for (Record next = reader.next(); next != Record::end; next = reader.next()) {
        if (next == Record::op) expectation.check(reader.op());
        if (next == Record::step) expectation.check(reader.step());
      }
    } catch (const Unreadable&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
  EXPECT_GT(different, 100);
}

TEST_F(Recordings, AFullDiskIsRememberedAndNotFatal) {
  Writer writer(open("/dev/full", O_WRONLY), {});
  writer.write(Step());
  writer.finish();
  EXPECT_EQ(writer.error(), ENOSPC);
}

// The worst case: they part at once, so every op is kept, and the cause comes last.
TEST_F(Recordings, DISABLED_TenMillionOpsCompareInUnderOneGigabyte) {
  const Script script{.steps = 10000, .ops_per_step = 1000};
  const std::string first = record("first", script);
  const std::string second = record("second", {script.steps, script.ops_per_step, 9999990, true});
  const auto start = std::chrono::steady_clock::now();
  const Comparison result = compare({first}, {second});
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::printf("%.1f s, %ld MB\n", seconds.count(), usage.ru_maxrss / 1024);
  ASSERT_EQ(result.outcome, Outcome::different);
  EXPECT_EQ(result.cause->first->step, 9999);
  EXPECT_LT(usage.ru_maxrss, 1000 * 1000);
}

}  // namespace
}  // namespace samebits::trace
