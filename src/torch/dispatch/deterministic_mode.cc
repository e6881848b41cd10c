#include "torch/dispatch/deterministic_mode.h"

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <mutex>

namespace samebits::bridge {
namespace {

struct Switches {
  bool deterministic, warn_only, fill, benchmark;

  void apply() const {
    at::Context& context = at::globalContext();
    context.setDeterministicAlgorithms(deterministic, warn_only);
    context.setDeterministicFillUninitializedMemory(fill);
    context.setBenchmarkCuDNN(benchmark);
  }
};

std::mutex switches_mutex;
int switch_users = 0;
Switches callers_switches{};

// These have a deterministic form, which they take only if a warning would not do.
bool needs_insisting(const c10::OperatorHandle& op) {
  const std::string& name = op.operator_name().name;
  return name.ends_with("dot_product_attention") || name.ends_with("flash_attention_backward") ||
         name.ends_with("efficient_attention_backward");
}

}  // namespace

DeterministicMode::DeterministicMode(const c10::OperatorHandle& op) {
  const std::lock_guard lock(switches_mutex);
  at::Context& context = at::globalContext();
  Switches& callers = callers_switches;
  if (switch_users++ == 0) {
    callers = {context.deterministicAlgorithms(), context.deterministicAlgorithmsWarnOnly(),
               context.deterministicFillUninitializedMemory(), context.benchmarkCuDNN()};
    Switches{true, !callers.deterministic || callers.warn_only,
             callers.deterministic && callers.fill, false}
        .apply();
  }
  if (needs_insisting(op)) context.setDeterministicAlgorithms(true, false);
  asked_by_caller_ = callers.deterministic;
}

DeterministicMode::~DeterministicMode() {
  const std::lock_guard lock(switches_mutex);
  if (--switch_users == 0) callers_switches.apply();
}

}  // namespace samebits::bridge
