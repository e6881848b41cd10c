#include "gpu.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <sstream>
#include <utility>

namespace samebits::mock {
namespace {

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

std::FILE* open_log(const std::string& path) {
  return path.empty() ? nullptr : std::fopen(path.c_str(), "ae");
}

struct Machine {
  std::recursive_mutex mutex;
  std::FILE* log = open_log(setting("MOCK_LOG", ""));
  std::map<int, Stream> default_streams;
  std::vector<Stream*> capturing;
  std::uint64_t captures = 0;
  std::map<const char*, Block> blocks;
  std::vector<Work> copies_under_way;
  std::int64_t milliseconds = 0;
  int fault = cudaSuccess;
  int launches_to_lose = 0;
};

// Never destroyed: PyTorch calls the runtime while the process exits.
Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

struct Op {
  const std::string* name;
  Stream* skipped_on = nullptr;
};

std::vector<Op>& running_ops() {
  thread_local auto* const ops = new std::vector<Op>;
  return *ops;
}

bool has_skipped(std::size_t depth = running_ops().size()) {
  return std::any_of(running_ops().begin(), running_ops().begin() + static_cast<int>(depth),
                     [](const Op& op) { return op.skipped_on != nullptr; });
}

int enqueue_unless_skipped(Stream& stream, Work work) {
  return has_skipped() ? cudaSuccess : enqueue(stream, std::move(work));
}

}  // namespace

const std::vector<int>& capabilities() {
  static const auto* const all = [] {
    auto* listed = new std::vector<int>;
    std::istringstream words(setting("MOCK_CC", "86"));
    for (std::string word; std::getline(words, word, ',');) listed->push_back(std::stoi(word));
    const std::string count = setting("MOCK_DEVICES", "");
    if (!count.empty()) listed->resize(std::stoul(count), listed->back());
    return listed;
  }();
  return *all;
}

int multiprocessors() { return std::stoi(setting("MOCK_SMS", "82")); }

int& current_device() {
  thread_local int device = 0;
  return device;
}

int& last_error() {
  thread_local int error = cudaSuccess;
  return error;
}

void log(const std::string& fields) {
  const std::lock_guard lock(machine().mutex);
  if (machine().log == nullptr) return;
  std::string line = fields + '\t';
  for (const Op& op : running_ops()) line += *op.name + ' ';
  std::fprintf(machine().log, "%s\n", line.c_str());
  std::fflush(machine().log);
}

int fail(int error, const std::string& what) {
  log("ERROR\t" + what);
  std::fprintf(stderr, "mock GPU: %s\n", what.c_str());
  return last_error() = error;
}

void fault(int error, const std::string& what) {
  const std::lock_guard lock(machine().mutex);
  const int earlier = last_error();
  machine().fault = fail(error, what);
  last_error() = earlier;
}

Stream& stream_of(void* handle) {
  if (reinterpret_cast<std::uintptr_t>(handle) > 2) return *static_cast<Stream*>(handle);
  const std::lock_guard lock(machine().mutex);
  return machine()
      .default_streams.try_emplace(current_device(), Stream{current_device()})
      .first->second;
}

void begin_capture(Stream& stream) {
  const std::lock_guard lock(machine().mutex);
  join_capture(stream, *new Graph{++machine().captures, {}});
}

void join_capture(Stream& stream, Graph& graph) {
  const std::lock_guard lock(machine().mutex);
  stream.capture = &graph;
  machine().capturing.push_back(&stream);
}

Graph* end_capture(Stream& stream) {
  const std::lock_guard lock(machine().mutex);
  Graph* graph = stream.capture;
  for (Stream* member : machine().capturing) {
    if (member->capture == graph) member->capture = nullptr;
  }
  std::erase_if(machine().capturing, [](Stream* member) { return member->capture == nullptr; });
  return graph;
}

bool is_any_stream_capturing() {
  const std::lock_guard lock(machine().mutex);
  return !machine().capturing.empty();
}

int enqueue(Stream& stream, Work work) {
  const DeviceAccess access;
  if (stream.capture != nullptr) {
    stream.capture->nodes.push_back(std::move(work));
  } else {
    work();
  }
  return cudaSuccess;
}

int launch(const std::string& fields, Stream& stream, Work work) {
  log(fields);
  if (stream.device != current_device()) {
    return fail(cudaErrorInvalidResourceHandle, "another device's stream in " + fields);
  }
  {
    const std::lock_guard lock(machine().mutex);
    ++machine().milliseconds;
    if (work && machine().launches_to_lose > 0 && machine().launches_to_lose-- > 0) {
      return cudaSuccess;
    }
  }
  if (work) return enqueue_unless_skipped(stream, std::move(work));
  if (running_ops().empty()) return fail(cudaErrorNotSupported, "no op stands for " + fields);
  running_ops().back().skipped_on = &stream;
  return cudaSuccess;
}

int fill(void* to, int byte, std::size_t bytes, Stream& stream) {
  log("SET\t" + std::to_string(bytes));
  return enqueue_unless_skipped(stream, [=] { std::memset(to, byte, bytes); });
}

int copy(void* to, const void* from, std::size_t bytes, Stream& stream) {
  const bool to_device = is_device_address(to);
  const bool from_device = is_device_address(from);
  const bool pageable = block_at(to) == nullptr || block_at(from) == nullptr;
  log(std::string("COPY\t") + (from_device ? "D2" : "H2") + (to_device ? "D" : "H") +
      (pageable ? " pageable\t" : "\t") + std::to_string(bytes));
  if (bytes == 0) return cudaSuccess;
  for (const void* end : {static_cast<const void*>(to), from}) {
    if (is_device_address(end) &&
        block_at(end) != block_at(static_cast<const char*>(end) + bytes - 1)) {
      return fail(cudaErrorInvalidValue, "a copy runs past its allocation");
    }
  }
  if (pageable && stream.capture != nullptr) {
    return fail(cudaErrorStreamCaptureUnsupported, "a graph captures a copy of pageable memory");
  }
  // The host code of a skipped kernel may use what it reads as a size.
  if (has_skipped() && !to_device) std::memset(to, 0, bytes);
  return enqueue_unless_skipped(stream, [=] {
    if (!from_device) deliver_copies();
    if (to_device || pageable) return static_cast<void>(std::memmove(to, from, bytes));
    const std::lock_guard lock(machine().mutex);
    machine().copies_under_way.emplace_back(
        [to, data = std::string(static_cast<const char*>(from), bytes)] {
          std::memcpy(to, data.data(), data.size());
        });
  });
}

void deliver_copies() {
  const std::lock_guard lock(machine().mutex);
  for (const Work& arrive : std::exchange(machine().copies_under_way, {})) arrive();
}

int wait(const char* call) {
  log(std::string("SYNC\t") + call);
  if (is_any_stream_capturing()) {
    return fail(cudaErrorStreamCaptureUnsupported, std::string(call) + " during a capture");
  }
  deliver_copies();
  const std::lock_guard lock(machine().mutex);
  if (machine().fault == cudaSuccess) return cudaSuccess;
  return last_error() = std::exchange(machine().fault, cudaSuccess);
}

std::int64_t milliseconds() {
  const std::lock_guard lock(machine().mutex);
  return machine().milliseconds;
}

void add_block(const void* memory, Block block) {
  const std::lock_guard lock(machine().mutex);
  machine().blocks[static_cast<const char*>(memory)] = block;
}

void remove_block(const void* memory) {
  deliver_copies();
  const std::lock_guard lock(machine().mutex);
  machine().blocks.erase(static_cast<const char*>(memory));
}

const Block* block_at(const void* address) {
  const std::lock_guard lock(machine().mutex);
  auto after = machine().blocks.upper_bound(static_cast<const char*>(address));
  if (after == machine().blocks.begin()) return nullptr;
  const auto& [begin, block] = *--after;
  return address < begin + block.bytes ? &block : nullptr;
}

RunningOp::RunningOp(const std::string& name) : depth_(running_ops().size()) {
  running_ops().push_back({&name});
}

RunningOp::~RunningOp() { running_ops().pop_back(); }

Stream* RunningOp::stream_to_redo_on() const {
  return has_skipped(depth_) ? nullptr : running_ops()[depth_].skipped_on;
}

}  // namespace samebits::mock

// For tests, through ctypes.
extern "C" {

void mock_log_to(const char* path) {
  using samebits::mock::machine;
  const std::lock_guard lock(machine().mutex);
  if (machine().log != nullptr) std::fclose(machine().log);
  machine().log = samebits::mock::open_log(path);
}

// Makes a faulty GPU, on which so many of samebits's next kernels do nothing.
void mock_lose_launches(int count) { samebits::mock::machine().launches_to_lose = count; }
}
