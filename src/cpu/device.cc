#include "cpu/device.h"

#include <stdexcept>

#include "cpu/buffer.h"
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

  void run(const MapArgs& args) const override { cpu::run(machine_, args); }
  void run(const SumArgs<float>& args) const override { cpu::run(machine_, args); }
  void run(const SumArgs<double>& args) const override { cpu::run(machine_, args); }
  void run(const ExtremeArgs<float>& args) const override { cpu::run(machine_, args); }
  void run(const ExtremeArgs<double>& args) const override { cpu::run(machine_, args); }
  void run(const ScanArgs<float>& args) const override { cpu::run(machine_, args); }
  void run(const ScanArgs<double>& args) const override { cpu::run(machine_, args); }
  void run(const MatmulArgs& args) const override { cpu::run(machine_, args); }
  void run(const ConvolutionArgs& args) const override { cpu::run(machine_, args); }
  void run(const WindowArgs& args) const override { cpu::run(machine_, args); }
  void run(const ScatterArgs& args) const override { cpu::run(machine_, args); }
  void run(const SoftmaxArgs& args) const override { cpu::run(machine_, args); }
  void run(const AttentionArgs& args) const override { cpu::run(machine_, args); }
  void run(const AttentionGradientArgs& args) const override { cpu::run(machine_, args); }
  void run(const CellArgs& args) const override { cpu::run(machine_, args); }
  void run(const RandomArgs& args) const override { cpu::run(machine_, args); }
  void run(const DigestArgs& args) const override { cpu::run(machine_, args); }
  void run(const ForEachArgs& args) const override { cpu::run(machine_, args); }

  bool try_run(const NormArgs& args) const override { return cpu::try_run(machine_, args); }
  bool try_run(const NormGradientArgs& args) const override { return cpu::try_run(machine_, args); }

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
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
      isas.push_back({"avx512", &avx512::kLoops});
    }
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
