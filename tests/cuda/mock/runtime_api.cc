// The CUDA runtime's functions for devices, memory, streams, events and graphs.
#include <cuda_runtime_api.h>

#include <cstdlib>
#include <cstring>
#include <utility>

#include "gpu.h"

namespace mock = samebits::mock;

namespace {

constexpr int kRuntimeVersion = CUDART_VERSION;
constexpr std::size_t kDeviceBytes = std::size_t{16} << 30;

thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

struct Event {
  std::int64_t milliseconds = 0;
  mock::Graph* capture = nullptr;
};

Event& event_of(cudaEvent_t handle) { return *reinterpret_cast<Event*>(handle); }
mock::Graph& graph_of(void* handle) { return *static_cast<mock::Graph*>(handle); }
cudaError_t status(int error) { return static_cast<cudaError_t>(error); }

template <class Value>
cudaError_t give(Value* to, std::type_identity_t<Value> value) {
  if (to != nullptr) *to = value;
  return cudaSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): these are shorter than CUDA's

// Errors and devices

cudaError_t cudaGetLastError() { return status(std::exchange(mock::last_error(), cudaSuccess)); }
cudaError_t cudaPeekAtLastError() { return status(mock::last_error()); }
const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorAssert: return "device-side assert triggered";
    case cudaErrorStreamCaptureUnsupported:
      return "operation not permitted when stream is capturing";
    default: return "an error of the mock GPU";
  }
}

cudaError_t cudaDriverGetVersion(int* version) { return give(version, kRuntimeVersion); }
cudaError_t cudaRuntimeGetVersion(int* version) { return give(version, kRuntimeVersion); }
cudaError_t cudaGetDevice(int* device) { return give(device, mock::current_device()); }
cudaError_t cudaDeviceCanAccessPeer(int* can, int /*device*/, int /*peer*/) { return give(can, 0); }

cudaError_t cudaGetDeviceCount(int* count) {
  return give(count, static_cast<int>(mock::capabilities().size()));
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= std::ssize(mock::capabilities())) {
    return status(mock::last_error() = cudaErrorInvalidDevice);
  }
  return give(&mock::current_device(), device);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* found, int device) {
  *found = {.name = "Mock GPU"};
  found->uuid.bytes[0] = static_cast<char>(device + 1);
  found->major = mock::capabilities().at(device) / 10;
  found->minor = mock::capabilities().at(device) % 10;
  found->multiProcessorCount = mock::multiprocessors();
  found->totalGlobalMem = kDeviceBytes;
  found->l2CacheSize = 6 << 20;
  found->warpSize = 32;
  found->maxThreadsPerBlock = found->maxThreadsDim[0] = found->maxThreadsDim[1] = 1024;
  found->maxThreadsDim[2] = 64;
  found->maxGridSize[0] = INT32_MAX;
  found->maxGridSize[1] = found->maxGridSize[2] = 65535;
  found->maxThreadsPerMultiProcessor = 1536;
  found->maxBlocksPerMultiProcessor = 16;
  found->regsPerBlock = found->regsPerMultiprocessor = 65536;
  found->sharedMemPerBlock = 48 << 10;
  found->sharedMemPerBlockOptin = 99 << 10;
  found->sharedMemPerMultiprocessor = 100 << 10;
  found->unifiedAddressing = found->cooperativeLaunch = 1;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int device) {
  cudaDeviceProp all;
  cudaGetDeviceProperties(&all, device);
  const auto bytes = [&](std::size_t count) { return give(value, static_cast<int>(count)); };
  switch (name) {
    case cudaDevAttrComputeCapabilityMajor: return give(value, all.major);
    case cudaDevAttrComputeCapabilityMinor: return give(value, all.minor);
    case cudaDevAttrMultiProcessorCount: return give(value, all.multiProcessorCount);
    case cudaDevAttrWarpSize: return give(value, all.warpSize);
    case cudaDevAttrMaxGridDimX: return give(value, all.maxGridSize[0]);
    case cudaDevAttrMaxGridDimY: return give(value, all.maxGridSize[1]);
    case cudaDevAttrMaxGridDimZ: return give(value, all.maxGridSize[2]);
    case cudaDevAttrMaxThreadsPerBlock: return give(value, all.maxThreadsPerBlock);
    case cudaDevAttrMaxThreadsPerMultiProcessor:
      return give(value, all.maxThreadsPerMultiProcessor);
    case cudaDevAttrMaxSharedMemoryPerBlock: return bytes(all.sharedMemPerBlock);
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return bytes(all.sharedMemPerBlockOptin);
    default: return give(value, 0);
  }
}

// Memory

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  mock::log("MALLOC\t" + std::to_string(bytes));
  if (mock::is_any_stream_capturing() && capture_mode != cudaStreamCaptureModeRelaxed) {
    return status(mock::fail(cudaErrorStreamCaptureUnsupported, "cudaMalloc during a capture"));
  }
  if (bytes > kDeviceBytes / 2) return status(mock::last_error() = cudaErrorMemoryAllocation);
  *memory = bytes == 0 ? nullptr : mock::allocate_on_device(bytes);
  mock::add_block(*memory, {bytes, mock::current_device()});
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  mock::remove_block(memory);
  mock::release_on_device(memory);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *free = *total = kDeviceBytes;
  return cudaSuccess;
}

cudaError_t cudaHostRegister(void* memory, std::size_t bytes, unsigned /*flags*/) {
  mock::add_block(memory, {bytes, mock::kPinned});
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* memory) {
  mock::remove_block(memory);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, unsigned flags) {
  constexpr std::size_t kAlignment = 512;
  *memory = std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment);
  return cudaHostRegister(std::memset(*memory, 0xff, bytes), bytes, flags);
}

cudaError_t cudaMallocHost(void** memory, std::size_t bytes) {
  return cudaHostAlloc(memory, bytes, 0);
}

cudaError_t cudaFreeHost(void* memory) {
  mock::remove_block(memory);
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* found, const void* address) {
  *found = {};
  if (const mock::Block* block = mock::block_at(address)) {
    const bool pinned = block->device == mock::kPinned;
    found->type = pinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    found->device = pinned ? 0 : block->device;
    found->devicePointer = const_cast<void*>(address);
  }
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t bytes, cudaStream_t stream) {
  return status(mock::fill(to, byte, bytes, mock::stream_of(stream)));
}

cudaError_t cudaMemset(void* to, int byte, std::size_t bytes) {
  return cudaMemsetAsync(to, byte, bytes, nullptr);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return status(mock::copy(to, from, bytes, mock::stream_of(stream)));
}

cudaError_t cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                                std::size_t bytes, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  const cudaError_t copied = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return copied != cudaSuccess ? copied : status(mock::wait("cudaMemcpy"));
}

// Streams and events

cudaError_t cudaDeviceSynchronize() { return status(mock::wait(__func__)); }
cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return status(mock::wait(__func__)); }
cudaError_t cudaEventSynchronize(cudaEvent_t /*event*/) { return status(mock::wait(__func__)); }
cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return cudaSuccess; }
cudaError_t cudaEventQuery(cudaEvent_t /*event*/) { return cudaStreamQuery(nullptr); }

cudaError_t cudaStreamQuery(cudaStream_t /*stream*/) {
  mock::deliver_copies();
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  give(least, 0);
  return give(greatest, -5);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/, int priority) {
  auto* made = new mock::Stream{mock::current_device(), priority};
  return give(stream, reinterpret_cast<cudaStream_t>(made));
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return give(priority, mock::stream_of(stream).priority);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  mock::deliver_copies();
  return status(mock::enqueue(mock::stream_of(stream), [=] { function(data); }));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return give(event, reinterpret_cast<cudaEvent_t>(new Event));
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete &event_of(event);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return give(&event_of(event), {mock::milliseconds(), mock::stream_of(stream).capture});
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned /*flags*/) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventElapsedTime(float* elapsed, cudaEvent_t start, cudaEvent_t end) {
  if (event_of(start).capture != nullptr || event_of(end).capture != nullptr) {
    return status(mock::fail(cudaErrorCapturedEvent, "a captured event has no time"));
  }
  return give(elapsed,
              static_cast<float>(event_of(end).milliseconds - event_of(start).milliseconds));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  mock::Graph* graph = event_of(event).capture;
  if (graph != nullptr && mock::is_any_stream_capturing()) {
    mock::join_capture(mock::stream_of(stream), *graph);
  }
  return cudaSuccess;
}

// Graphs. A graph is its own executable form, and is never freed.

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  mock::begin_capture(mock::stream_of(stream));
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return give(graph, reinterpret_cast<cudaGraph_t>(mock::end_capture(mock::stream_of(stream))));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* found) {
  const bool active = mock::stream_of(stream).capture != nullptr;
  return give(found, active ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* found,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** /*dependencies*/,
                                     const cudaGraphEdgeData** /*edges*/, std::size_t* count) {
  mock::Graph* capture = mock::stream_of(stream).capture;
  give(id, capture == nullptr ? 0 : capture->id);
  give(graph, reinterpret_cast<cudaGraph_t>(capture));
  give(count, 0);
  return cudaStreamIsCapturing(stream, found);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* /*nodes*/, std::size_t* count) {
  return give(count, graph_of(graph).nodes.size());
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* made, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return give(made, reinterpret_cast<cudaGraphExec_t>(graph));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* made, cudaGraph_t graph,
                                          unsigned long long flags) {
  return cudaGraphInstantiate(made, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  mock::log("GRAPH");
  return status(mock::enqueue(mock::stream_of(stream), [graph] {
    for (const mock::Work& node : graph_of(graph).nodes) node();
  }));
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
