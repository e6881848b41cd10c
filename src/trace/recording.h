// What a recording holds. docs/recordings.md gives the file format.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "trace/digest.h"

namespace samebits::trace {

// Text that recurs, and so is stored once. Whoever made it keeps it at one address.
struct Name {
  explicit Name(std::string given = "") : text(std::move(given)), hash(digest_bytes(text)) {}

  std::string text;
  uint64_t hash;
};

extern const Name kNoName;  // known by its address, so every library must see the same one

// One tensor that an op read or wrote.
struct Value {
  uint64_t digest = 0;
  const Name* type = &kNoName;
  std::string_view sizes;  // variable-length integers
  // For an input: how many ops ago its memory was written, or 0 if that is not known.
  uint64_t age = 0;
  const Name* allocated_at = &kNoName;  // the line, for an input that nothing has written
};

struct Op {
  enum Flag : std::uint8_t {
    kBackward = 1,       // its module and line are then those of the forward op
    kGradients = 2,      // grad mode was on
    kSideThread = 4,     // and so it has no fixed place among the steps
    kDraws = 8,          // it moved a generator
    kEnters = 16,        // no op, but data that came from outside
    kOwnGenerator = 32,  // not the default one
    kOptimizer = 64,     // part of a step, whose route varies with the device and the options
    kReceives = 128,     // a collective: it has no values, but is what later inputs came from
  };

  const Name* name = &kNoName;
  const Name* module = &kNoName;
  const Name* line = &kNoName;
  std::uint8_t flags = 0;
  uint64_t stack = 0;      // a digest of the text of the user's lines on the stack
  uint64_t arguments = 0;  // a digest of those that are not tensors
  uint64_t generator = 0;  // a digest of its state before, if the op draws
  std::vector<Value> inputs;
  std::vector<Value> outputs;

  bool has(Flag flag) const { return (flags & flag) != 0; }
};

// The end of an optimizer step. A light recording leaves the tensors out.
struct Step {
  uint64_t fingerprint = 0;
  const Name* line = &kNoName;
  std::vector<std::pair<const Name*, uint64_t>> tensors;
};

// Something seen in Python that may explain a difference.
struct Note {
  const Name* kind = &kNoName;
  const Name* line = &kNoName;
  const Name* subject = &kNoName;
  uint64_t key = 0;
  uint64_t value = 0;
};

struct Timing {
  const Name* module = &kNoName;
  const Name* op = &kNoName;
  uint64_t calls = 0;
  uint64_t nanoseconds = 0;
};

using Settings = std::map<std::string, std::string>;

enum class Record : std::uint8_t { end, settings, name, op, step, note, timing };

}  // namespace samebits::trace
