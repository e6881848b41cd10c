// Memory that only the mock GPUs can touch: the host gets a segmentation fault, as it would
// from a real one.
#pragma once

#include <cstddef>

namespace samebits::mock {

// Filled with NaNs. All GPUs share it.
void* allocate_on_device(std::size_t bytes);
void release_on_device(void* memory);
bool is_device_address(const void* address);

// While one exists, this thread is the GPU: it may touch that memory, and no other is.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

}  // namespace samebits::mock
