#include "torch/dispatch/dispatch_table.h"

namespace samebits::bridge {
namespace {

std::mutex& mutex_of(c10::Dispatcher& dispatcher);
c10::impl::OperatorEntry& operator_entry(const c10::OperatorHandle& op);

// An explicit instantiation may name private members. If PyTorch renames one, the build fails.
template <auto kGuard, auto kDefinition>
struct DispatcherInternals {
  friend std::mutex& mutex_of(c10::Dispatcher& dispatcher) { return (dispatcher.*kGuard)->mutex; }
  friend c10::impl::OperatorEntry& operator_entry(const c10::OperatorHandle& op) {
    return (op.*kDefinition)->op;
  }
};
template struct DispatcherInternals<&c10::Dispatcher::guard_, &c10::OperatorHandle::operatorDef_>;

}  // namespace

std::mutex& dispatcher_mutex() { return mutex_of(c10::Dispatcher::singleton()); }

InstalledKernel::InstalledKernel(const c10::OperatorHandle& op, c10::DispatchKey key,
                                 c10::KernelFunction kernel)
    : entry_(operator_entry(op)),
      key_(key),
      position_(entry_.registerKernel(c10::Dispatcher::singleton(), key, std::move(kernel),
                                      std::nullopt, nullptr, "samebits")) {}

InstalledKernel::~InstalledKernel() {
  entry_.deregisterKernel_(c10::Dispatcher::singleton(), key_, position_);
}

bool InstalledKernel::is_overridden() const {
  return &entry_.kernelForDispatchKey(key_) != &position_->kernel;
}

}  // namespace samebits::bridge
