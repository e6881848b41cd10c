// The mock GPUs: their streams, their log, and the ops of PyTorch that are running on them.
//
// Work is done when it is queued, unless a graph is capturing it. Only a copy to pinned memory
// arrives late, at the host's next wait. Functions that return int give a cudaError_t.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "device_memory.h"

namespace samebits::mock {

using Work = std::function<void()>;

struct Graph {
  std::uint64_t id;
  std::vector<Work> nodes;
};

struct Stream {
  int device;
  int priority = 0;
  Graph* capture = nullptr;
};

// From MOCK_CC, which lists one for each GPU. MOCK_DEVICES repeats the last.
const std::vector<int>& capabilities();
int multiprocessors();
int& current_device();
int& last_error();

// Writes a line of fields, and then the ops that are running on this thread.
void log(const std::string& fields);
// Logs the error and prints it.
int fail(int error, const std::string& what);
// An error in queued work, which the next wait returns.
void fault(int error, const std::string& what);

// A handle of 0, 1 or 2 is the current device's default stream.
Stream& stream_of(void* handle);
void begin_capture(Stream& stream);
void join_capture(Stream& stream, Graph& graph);
Graph* end_capture(Stream& stream);
bool is_any_stream_capturing();

int enqueue(Stream& stream, Work work);
// `work` is empty for one of PyTorch's kernels, which is only logged.
int launch(const std::string& fields, Stream& stream, Work work = {});
int fill(void* to, int byte, std::size_t bytes, Stream& stream);
int copy(void* to, const void* from, std::size_t bytes, Stream& stream);
int wait(const char* call);
void deliver_copies();

// The devices' clock. Each kernel takes one millisecond.
std::int64_t milliseconds();

// Pinned host memory has no device.
inline constexpr int kPinned = -1;
struct Block {
  std::size_t bytes;
  int device;
};
void add_block(const void* memory, Block block);
void remove_block(const void* memory);
const Block* block_at(const void* address);

// Marks one of PyTorch's ops as running. Once one of its kernels has been skipped, the results of
// anything else inside it would be wrong, so nothing else runs.
class RunningOp {
 public:
  explicit RunningOp(const std::string& name);
  RunningOp(const RunningOp&) = delete;
  RunningOp& operator=(const RunningOp&) = delete;
  ~RunningOp();

  // Where its results must now be made in another way, or null if they need not be.
  Stream* stream_to_redo_on() const;

 private:
  std::size_t depth_;
};

}  // namespace samebits::mock
