#include "cpu/device.h"

#include <stdexcept>

#include "cpu/buffer.h"
#include "cpu/gemm.h"
#include "cpu/kernels.h"

namespace samebits::cpu {

// Defined by simd/table.cc, for the instruction sets of this architecture.
// clang-format off
namespace avx2 { extern const Simd kLoops; }
namespace avx512 { extern const Simd kLoops; }
namespace neon { extern const Simd kLoops; }
// clang-format on

namespace {

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(Machine machine) : machine_(machine) {}

  void* allocate(std::size_t bytes) const override { return ::operator new(bytes, kCacheLine); }
  void release(void* memory) const override { AlignedDelete()(memory); }

  int64_t panel_columns() const override { return kPanelColumns; }

#define X(Args) \
  void run(const Args& args) const override { cpu::run(machine_, args); }
  SAMEBITS_KERNELS(X)
#undef X

#define X(Args) \
  bool try_run(const Args& args) const override { return cpu::try_run(machine_, args); }
  SAMEBITS_CPU_FUSED_KERNELS(X)
#undef X

 private:
  Machine machine_;
};

}  // namespace

std::vector<Isa> available_isas() {
  std::vector<Isa> isas;
#if defined(__x86_64__)
  // Asked here, not of Highway, whose own detection would be a library needed at run time.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
#ifndef SAMEBITS_WITHOUT_AVX512
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
      isas.push_back({"avx512", &avx512::kLoops});
    }
#endif
    isas.push_back({"avx2", &avx2::kLoops});
  }
#else
  isas.push_back({"neon", &neon::kLoops});
#endif
  isas.push_back({"scalar", nullptr});
  return isas;
}

Isa find_isa(std::string_view name) {
  std::string choices;
  for (const Isa& isa : available_isas()) {
    if (name.empty() || isa.name == name) return isa;
    choices.append(choices.empty() ? "" : ", ").append(isa.name);
  }
  throw std::invalid_argument("SAMEBITS_ISA=" + std::string(name) +
                              " is not available on this CPU; choose from " + choices);
}

std::unique_ptr<Device> make_device(const Isa& isa, const ThreadPool& pool) {
  return std::make_unique<CpuDevice>(Machine{pool, isa.simd});
}

}  // namespace samebits::cpu
