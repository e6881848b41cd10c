// PyTorch's deterministic mode, for as long as one of its kernels runs.
#pragma once

namespace c10 {
class OperatorHandle;
}

namespace samebits::bridge {

// It only warns of a kernel that races, and does not fill new memory, unless the script asked for
// more. PyTorch's switches are global, so the first thread in sets them and the last one out resets
// them.
class DeterministicMode {
 public:
  explicit DeterministicMode(const c10::OperatorHandle& op);
  DeterministicMode(const DeterministicMode&) = delete;
  DeterministicMode& operator=(const DeterministicMode&) = delete;
  ~DeterministicMode();

  bool asked_by_caller() const { return asked_by_caller_; }

 private:
  bool asked_by_caller_;
};

}  // namespace samebits::bridge
