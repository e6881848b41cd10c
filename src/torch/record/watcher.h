// Watches the ops of a run: to record them, to check them against a recording, or to time them.
#pragma once

#include <ATen/core/stack.h>
#include <c10/util/FunctionRef.h>

#include "torch/record/places.h"
#include "torch/support/op_policy.h"
#include "trace/expectation.h"

namespace samebits::bridge {

struct WatchOptions {
  int descriptor = -1;  // of the file to record to, which the watcher then owns
  std::string path;     // its name, for messages
  trace::Settings settings;
  bool light = false;  // records only steps
  bool timed = false;  // and each op's time
  trace::Chain expected;
  PlaceFinder find_place = nullptr;
};

class SAMEBITS_API Watcher {
 public:
  // One at a time in a process. Throws trace::Unreadable.
  static Watcher& start(const WatchOptions& options);
  // For a forked child, whose parent goes on with the file.
  static void abandon();
  // Null unless this thread's next op is to be watched.
  static Watcher* current();
  // Ops in between are hidden. Calls nest.
  static void hide(bool hidden);
  // Between a call with true and one with false, this thread's ops are the end of a collective.
  static void in_callback(bool inside);

  // These three throw c10::Error at the first difference from what is expected.
  virtual void observe(const c10::OperatorHandle& op, const OpPolicy& policy,
                       torch::jit::Stack& stack, c10::function_ref<void()> run) = 0;
  virtual void data_enters(std::string_view source, const std::vector<Tensor>& tensors) = 0;
  virtual void step(const std::vector<std::string>& names, const std::vector<Tensor>& tensors) = 0;

  // Other ranks write these tensors, perhaps not yet: they are not read.
  virtual void data_arrives(std::string_view collective, const std::vector<Tensor>& tensors) = 0;
  virtual void note(std::string_view kind, std::string_view line, std::string_view subject,
                    std::uint64_t key, std::uint64_t value) = 0;

  // Ends the recording, and says on stderr how the expectation went. Returns the exit status for
  // that: 0 for the same or nothing expected, 1 for different and 2 for cannot tell.
  virtual int finish() = 0;

 protected:
  ~Watcher() = default;
};

}  // namespace samebits::bridge
