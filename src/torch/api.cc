// The public API.
#include "samebits/samebits.h"

#include <ATen/Context.h>
#include <torch/csrc/jit/runtime/graph_executor.h>

#include "torch/dispatch/gpu_settings.h"
#include "torch/dispatch/registration.h"
#include "torch/gpu/generators.h"
#include "torch/session/malloc_tuning.h"
#include "torch/session/verdict.h"
#include "torch/support/numerics.h"
#include "torch/support/tensors.h"
#include "torch/support/thread_mode.h"

namespace samebits {
namespace {

// With the new executor and no profiling, TorchScript runs a graph's ops one by one, as they are.
struct ScriptExecutor {
  bool is_new = true;
  bool profiles = false;

  // Returns the previous settings.
  ScriptExecutor apply() const {
    return {torch::jit::getExecutorMode().exchange(is_new),
            torch::jit::getProfilingMode().exchange(profiles)};
  }
};

struct Activation {
  std::mutex mutex;
  bool enabled = false;
  std::string_view isa;
  ScriptExecutor stock_executor;
};

Activation activation;
thread_local int disabled_scopes = 0;

}  // namespace

const char* to_string(Level level) {
  switch (level) {
    case Level::portable: return "portable";
    case Level::machine: return "machine";
    default: return "unverified";
  }
}

void enable(const Options& options) {
  if (options.level != Level::portable && options.level != Level::machine) {
    throw std::invalid_argument("enable: the level must be portable or machine");
  }
  if (options.numerics < 1 || options.numerics > bridge::kLatestNumerics) {
    throw std::invalid_argument("enable: the numerics version must be 1 or 2");
  }
  const std::lock_guard lock(activation.mutex);
  activation.isa = bridge::select_isa();
  bridge::verdict().set_goal(options.level, options.strict);
  bridge::prepare_cuda_libraries();
  if (bridge::python_seeds_gpus()) {
    // Counting the GPUs would start the driver, before the script has set CUDA_VISIBLE_DEVICES.
    at::Generator cpu = at::detail::getDefaultCPUGenerator();
    const std::lock_guard cpu_lock(cpu.mutex());
    cpu.set_current_seed(options.seed);
  } else {
    at::manual_seed(options.seed);
  }
  if (bridge::numerics_version.exchange(options.numerics) != options.numerics) {
    bridge::remove_guards();
    bridge::install_guards();
  }
  if (activation.enabled) return;
  bridge::verdict().restart();
  bridge::install_guards();
  bridge::tune_malloc();
  activation.stock_executor = ScriptExecutor().apply();
  activation.enabled = true;
}

void disable() {
  const std::lock_guard lock(activation.mutex);
  if (!activation.enabled) return;
  bridge::remove_guards();
  bridge::restore_malloc();
  bridge::restore_gpu_settings();
  activation.stock_executor.apply();
  activation.enabled = false;
}

Disabled::Disabled() {
  ++disabled_scopes;
  bridge::thread_mode() = bridge::ThreadMode::disabled;
}

Disabled::~Disabled() {
  if (--disabled_scopes == 0) bridge::thread_mode() = bridge::ThreadMode::normal;
}

Status status() {
  const std::lock_guard lock(activation.mutex);
  bridge::Verdict& verdict = bridge::verdict();
  Status status{.enabled = activation.enabled,
                .level = verdict.goal(),
                .strict = verdict.strict(),
                .verdict = activation.enabled ? Level::portable : Level::unverified,
                .seed = at::detail::getDefaultCPUGenerator().current_seed(),
                .numerics = bridge::numerics_version,
                .isa = std::string(activation.isa),
                .findings = verdict.findings()};
  for (const Finding& finding : status.findings) {
    status.verdict = std::max(status.verdict, finding.level);
  }
  return status;
}

}  // namespace samebits
