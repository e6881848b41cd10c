// Every way in which a kernel starts: through the runtime, the driver, cuBLAS, or samebits's
// emulation. Only the last runs any code.
#include <cuda_runtime_api.h>
#include <cxxabi.h>
#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "../emulation/emulator.h"
#include "gpu.h"

namespace mock = samebits::mock;

namespace {

struct Configuration {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes;
  cudaStream_t stream;
};

thread_local std::vector<Configuration> pushed;

// Mangled, by the address of a kernel's host function or by its handle.
class KernelNames {
 public:
  void add(const void* kernel, const char* name) {
    const std::lock_guard lock(mutex_);
    names_[kernel] = name;
  }

  const char* of(const void* kernel) {
    const std::lock_guard lock(mutex_);
    const auto found = names_.find(kernel);
    return found == names_.end() ? "an unknown kernel" : found->second;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<const void*, const char*> names_;
};

KernelNames& kernel_names() {
  static auto* const names = new KernelNames;
  return *names;
}

std::string fields_of(const char* mangled, const Configuration& configuration) {
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  std::string fields = std::string("KERNEL\t") + (name == nullptr ? mangled : name.get());
  for (const dim3& sizes : {configuration.grid, configuration.block}) {
    fields += '\t' + std::to_string(sizes.x) + ',' + std::to_string(sizes.y) + ',' +
              std::to_string(sizes.z);
  }
  return fields + '\t' + std::to_string(configuration.shared_bytes);
}

cudaError_t skip(const void* kernel, const Configuration& configuration) {
  return static_cast<cudaError_t>(mock::launch(fields_of(kernel_names().of(kernel), configuration),
                                               mock::stream_of(configuration.stream)));
}

thread_local void* cublas_stream = nullptr;

int refuse(const std::string& name) {
  return mock::fail(cudaErrorNotSupported, name + " is not mocked");
}

// PyTorch looks up many functions of the driver at once, and calls few. Each that is missing gets a
// function of its own, so that a call can name it.
template <std::size_t... kIndex>
void* refusal_of(const char* name, std::index_sequence<kIndex...> /*all*/) {
  static auto* const names = new std::vector<std::string>;
  static constexpr std::array<int (*)(), sizeof...(kIndex)> kRefusals{
      [] { return refuse(names->at(kIndex)); }...};
  names->emplace_back(name);
  return reinterpret_cast<void*>(kRefusals.at(names->size() - 1));
}

}  // namespace

int samebits::emulation::queue_kernel(const char* mangled_name, const Grid& grid, void* stream,
                                      const std::function<void()>& run) {
  const Configuration configuration{grid.blocks, grid.threads, grid.shared_bytes};
  return mock::launch(fields_of(mangled_name, configuration), mock::stream_of(stream), run);
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
extern "C" {

// What nvcc's host code calls.

void** __cudaRegisterFatBinary(void* binary) { return static_cast<void**>(binary); }

void __cudaRegisterFunction(void** /*binary*/, const char* kernel, char* /*device_function*/,
                            const char* name, ...) {
  kernel_names().add(kernel, name);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared_bytes,
                                     cudaStream_t stream) {
  pushed.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared_bytes,
                                       cudaStream_t* stream) {
  *grid = pushed.back().grid;
  *block = pushed.back().block;
  *shared_bytes = pushed.back().shared_bytes;
  *stream = pushed.back().stream;
  pushed.pop_back();
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** handle, const void* kernel) {
  *handle = kernel;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** /*arguments*/,
                               std::size_t shared_bytes, cudaStream_t stream) {
  return skip(kernel, {grid, block, shared_bytes, stream});
}

// The runtime

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** /*arguments*/,
                             std::size_t shared_bytes, cudaStream_t stream) {
  return skip(kernel, {grid, block, shared_bytes, stream});
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel,
                                void** /*arguments*/) {
  return skip(kernel,
              {config->gridDim, config->blockDim, config->dynamicSmemBytes, config->stream});
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* found, const void* /*kernel*/) {
  *found = {};
  found->maxThreadsPerBlock = 1024;
  found->numRegs = 32;
  found->maxDynamicSharedSizeBytes = 48 << 10;
  found->binaryVersion = found->ptxVersion = mock::capabilities()[mock::current_device()];
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* /*kernel*/,
                                                          int /*threads*/, std::size_t /*shared*/) {
  *blocks = 2;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel,
                                                                   int threads, std::size_t shared,
                                                                   unsigned /*flags*/) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared);
}

// For stubs.py's functions.

int mock_refuse(const char* name) { return refuse(name); }

int mock_call_library(const char* name) {
  return mock::launch(std::string("LIB\t") + name, mock::stream_of(cublas_stream));
}

// The driver, through which PyTorch runs the kernels that it compiles at run time

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* result) {
  *function = dlsym(RTLD_DEFAULT, name);
  if (*function == nullptr) *function = refusal_of(name, std::make_index_sequence<200>());
  if (result != nullptr) *result = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

int cuDriverGetVersion(int* version) { return cudaDriverGetVersion(version); }

int cuLogsRegisterCallback(...) { return cudaSuccess; }
int cuLogsUnregisterCallback(...) { return cudaSuccess; }

int cuCtxGetCurrent(void** context) {
  *context = &mock::stream_of(nullptr);
  return cudaSuccess;
}

int cuDevicePrimaryCtxGetState(int /*device*/, unsigned* flags, int* active) {
  *flags = 0;
  *active = 1;
  return cudaSuccess;
}

int cuModuleGetFunction(void** kernel, void* /*module*/, const char* name) {
  auto* kept = new std::string(name);
  kernel_names().add(*kernel = kept, kept->c_str());
  return cudaSuccess;
}

int cuLaunchKernel(void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   cudaStream_t stream, ...) {
  return skip(kernel,
              {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream});
}

// cuBLAS

int cublasCreate_v2(void** handle) { return cuCtxGetCurrent(handle); }
int cublasLtCreate(void** handle) { return cuCtxGetCurrent(handle); }

int cublasSetStream_v2(void* /*handle*/, void* stream) {
  cublas_stream = stream;
  return cudaSuccess;
}

int cublasLtMatmulAlgoGetHeuristic(void* /*handle*/, void* /*operation*/, void* /*a*/, void* /*b*/,
                                   void* /*c*/, void* /*d*/, void* /*preference*/, int /*most*/,
                                   void* /*results*/, int* found) {
  *found = 1;
  return cudaSuccess;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
