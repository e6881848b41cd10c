// samebits for LibTorch programs: the same bits on every run and every machine.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#define SAMEBITS_API __attribute__((visibility("default")))

namespace at {
class Tensor;
}

namespace samebits {

// What the bits are the same across, strongest first.
enum class Level : std::uint8_t {
  portable,    // runs, thread counts, instruction sets and machines
  machine,     // runs on one hardware model, with the same software and thread count
  unverified,  // nothing is promised
};

SAMEBITS_API const char* to_string(Level level);

struct Options {
  std::uint64_t seed = 0;
  Level level = Level::portable;  // portable or machine
  bool strict = false;            // an op that would fall below `level` throws instead
  int numerics = 1;               // the version of the results' definitions: 1 or 2
};

// Something that lowered the verdict.
struct Finding {
  Level level;
  std::string op;
  std::string reason;
  std::string location;  // the user's file and line, where known
};

struct Status {
  bool enabled;
  Level level;  // as asked for
  bool strict;
  Level verdict;       // as reached so far
  std::uint64_t seed;  // of PyTorch's CPU generator
  int numerics;
  std::string isa;
  std::vector<Finding> findings;
};

// Seeds PyTorch and routes its ops through samebits. A second call changes the options and seeds
// again, and keeps the verdict. Call it, and `disable`, while no other thread runs an op.
// Throws std::invalid_argument for a bad level or version, or an unavailable SAMEBITS_ISA.
SAMEBITS_API void enable(const Options& options = {});

// Gives PyTorch its own kernels back. The next `enable` starts a new verdict.
SAMEBITS_API void disable();

// While one exists, this thread runs PyTorch's own kernels. Ops that compute lower the verdict to
// `unverified`, but never throw under `strict`.
class SAMEBITS_API Disabled {
 public:
  Disabled();
  Disabled(const Disabled&) = delete;
  Disabled& operator=(const Disabled&) = delete;
  ~Disabled();
};

SAMEBITS_API Status status();

// Sixteen hexadecimal digits that depend on the tensors' order, types, shapes and values, and not
// on their strides, devices or NaN payloads.
SAMEBITS_API std::string fingerprint(const std::vector<at::Tensor>& tensors);

}  // namespace samebits
