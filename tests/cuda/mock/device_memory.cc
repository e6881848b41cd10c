#include "device_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>
#include <new>
#include <vector>

namespace samebits::mock {
namespace {

constexpr std::size_t kCapacity = std::size_t{16} << 30;
constexpr std::size_t kAlignment = 512;  // as PyTorch's allocator

struct Heap {
  std::recursive_mutex mutex;
  int accesses = 0;
  char* memory = nullptr;
  std::size_t used = 0;
  std::map<void*, std::size_t> sizes;
  std::map<std::size_t, std::vector<void*>> spare;
};

// Never destroyed: tensors may be freed while the process exits.
Heap& heap() {
  static auto* const instance = new Heap;
  return *instance;
}

void protect(int rights) {
  if (heap().memory != nullptr) mprotect(heap().memory, kCapacity, rights);
}

}  // namespace

DeviceAccess::DeviceAccess() {
  heap().mutex.lock();
  if (heap().accesses++ == 0) protect(PROT_READ | PROT_WRITE);
}

DeviceAccess::~DeviceAccess() {
  if (--heap().accesses == 0) protect(PROT_NONE);
  heap().mutex.unlock();
}

void* allocate_on_device(std::size_t bytes) {
  const DeviceAccess access;
  Heap& state = heap();
  if (state.memory == nullptr) {
    state.memory = static_cast<char*>(mmap(nullptr, kCapacity, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    // Few pages make the switching cheap.
    madvise(state.memory, kCapacity, MADV_HUGEPAGE);
  }
  const std::size_t size = std::bit_ceil(std::max(bytes, kAlignment));
  std::vector<void*>& spare = state.spare[size];
  if (spare.empty()) {
    if (state.memory == MAP_FAILED || size > kCapacity - state.used) throw std::bad_alloc();
    spare.push_back(state.memory + state.used);
    state.sizes[spare.back()] = size;
    state.used += size;
  }
  void* memory = spare.back();
  spare.pop_back();
  return std::memset(memory, 0xff, bytes);
}

void release_on_device(void* memory) {
  const std::lock_guard lock(heap().mutex);
  if (memory != nullptr) heap().spare[heap().sizes.at(memory)].push_back(memory);
}

bool is_device_address(const void* address) {
  const std::lock_guard lock(heap().mutex);
  const auto* byte = static_cast<const char*>(address);
  return byte >= heap().memory && byte < heap().memory + heap().used;
}

}  // namespace samebits::mock
