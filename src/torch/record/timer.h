// The time in each op of each module, for `samebits profile`.
#pragma once

#include <c10/core/Event.h>
#include <c10/util/FunctionRef.h>

#include <map>
#include <mutex>
#include <vector>

#include "trace/recording.h"

namespace samebits::bridge {

class OpTimer {
 public:
  using Key = std::pair<const trace::Name*, const trace::Name*>;  // the module and the op
  using Times = std::map<Key, trace::Timing>;

  // An op on a GPU only queues its work, so it is timed there, between two events.
  void time(Key key, std::optional<c10::Device> gpu, c10::function_ref<void()> run);
  // Those since the last call. It waits for the GPUs.
  Times take();

 private:
  struct Span {
    Key key;
    c10::Event start;
    c10::Event end;
  };

  void add(Key key, std::int64_t nanoseconds);
  void add_spans();

  std::mutex mutex_;
  Times times_;
  std::vector<Span> spans_;
};

}  // namespace samebits::bridge
