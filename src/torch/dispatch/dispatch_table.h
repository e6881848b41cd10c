// Edits an op's dispatch table while the dispatcher is locked. The dispatcher holds that lock when
// it announces a new op, so its public functions could add a guard only after the op's first call.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <mutex>

namespace samebits::bridge {

std::mutex& dispatcher_mutex();

// The op's kernel for one key, in place of any earlier one. Make and destroy it under that mutex,
// and destroy it before the op.
class InstalledKernel {
 public:
  InstalledKernel(const c10::OperatorHandle& op, c10::DispatchKey key, c10::KernelFunction kernel);
  InstalledKernel(const InstalledKernel&) = delete;
  InstalledKernel& operator=(const InstalledKernel&) = delete;
  ~InstalledKernel();

  bool is_overridden() const;

 private:
  c10::impl::OperatorEntry& entry_;
  c10::DispatchKey key_;
  c10::impl::OperatorEntry::AnnotatedKernelContainerIterator position_;
};

}  // namespace samebits::bridge
