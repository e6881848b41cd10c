// Where in the user's program an op runs.
#pragma once

#include <mutex>
#include <unordered_map>

#include "samebits/samebits.h"
#include "trace/recording.h"

namespace samebits::bridge {

// The one Name with this text, which is never destroyed.
SAMEBITS_API const trace::Name* intern(std::string_view text);

struct Place {
  const trace::Name* module = &trace::kNoName;
  const trace::Name* line = &trace::kNoName;
  std::uint64_t stack = 0;
  bool side_thread = false;
  bool backward = false;
  bool optimizer = false;
};

// Fills in the line, the stack and the thread.
using PlaceFinder = void (*)(Place& place);

// The module whose forward pass this thread is in, or the optimizer whose step it is in.
SAMEBITS_API void set_current_module(std::string_view path, bool is_optimizer);

// In a backward pass, gives the place of the forward op.
class Places {
 public:
  // Without a finder, only modules are known.
  explicit Places(PlaceFinder finder) : finder_(finder), by_node_(kNodes) {}

  Place here();

 private:
  // A graph with more nodes than this loses the places of its oldest.
  static constexpr std::uint64_t kNodes = 1 << 17;

  PlaceFinder finder_;
  std::mutex mutex_;
  std::vector<std::pair<std::uint64_t, Place>> by_node_;  // with autograd's sequence number, plus 1
};

}  // namespace samebits::bridge
