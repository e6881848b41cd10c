#include "torch/dispatch/fallback.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "torch/dispatch/deterministic_mode.h"
#include "torch/session/verdict.h"

namespace samebits::bridge {
namespace {

// The outermost fallback of this thread. It learns from PyTorch's warnings which kernels race.
class Running final : public c10::WarningHandler {
 public:
  Running(const c10::OperatorHandle& op, Finding& finding) : finding_(finding), mode_(op) {
    current_ = this;
  }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() override { current_ = nullptr; }

  static Running* current() { return current_; }

  void lower(Level level, std::string reason) {
    if (level <= finding_.level) return;
    finding_.level = level;
    finding_.reason = std::move(reason);
    if (verdict().refuses(level)) refuse(finding_);
  }

  void process(const c10::Warning& warning) override {
    const std::string& text = warning.msg();
    const bool races = text.find("does not have a deterministic") != std::string::npos ||
                       text.find("non-deterministic") != std::string::npos;
    if (races) lower(Level::unverified, "has no deterministic kernel");
    if (!races || mode_.asked_by_caller()) outer_->process(warning);
  }

 private:
  static inline thread_local Running* current_ = nullptr;
  Finding& finding_;
  DeterministicMode mode_;
  c10::WarningHandler* outer_ = c10::WarningUtils::get_warning_handler();
  c10::WarningUtils::WarningHandlerGuard handler_{this};
};

// Writing to an expanded tensor is an error, which a plain copy would hide.
at::Tensor scratch_copy(const at::Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  if (tensor.layout() == at::kStrided && !tensor.is_nested() &&
      at::has_internal_overlap(tensor) == at::MemOverlap::Yes) {
    return tensor.new_empty_strided(tensor.sizes(), tensor.strides());
  }
  return tensor.clone();
}

// The call's arguments, with copies of those that it would change.
torch::jit::Stack scratch_arguments(const c10::FunctionSchema& schema,
                                    const torch::jit::Stack& stack) {
  torch::jit::Stack copy(stack.end() - std::ssize(schema.arguments()), stack.end());
  for (std::size_t i = 0; i < copy.size(); ++i) {
    const c10::AliasInfo* alias = schema.arguments()[i].alias_info();
    if (alias == nullptr || !alias->isWrite()) continue;
    if (copy[i].isTensor()) copy[i] = scratch_copy(copy[i].toTensor());
    if (!copy[i].isTensorList()) continue;
    std::vector<at::Tensor> tensors = copy[i].toTensorVector();
    for (at::Tensor& tensor : tensors) tensor = scratch_copy(tensor);
    copy[i] = tensors;
  }
  return copy;
}

}  // namespace

void fall_back(const c10::OperatorHandle& op, Finding finding, StockKernel stock,
               torch::jit::Stack& stack, const std::optional<Finding>& summary) {
  if (const std::optional<Level> vouched = verdict().vouched_level(finding.op)) {
    // The ops that it calls are still judged, each by its own guard.
    if (*vouched == Level::portable) return stock(stack);
    finding = {*vouched, finding.op, "is vouched for on one machine"};
  }
  const auto reported = [&] {
    return summary && summary->level == finding.level ? *summary : finding;
  };
  if (Running* outer = Running::current()) {
    outer->lower(finding.level, "calls " + finding.op + ", which " + finding.reason);
    return stock(stack);
  }
  if (verdict().refuses(finding.level)) {
    // A call that is simply wrong should raise PyTorch's own error, so try it on copies first.
    if (finding.level == Level::machine) {
      torch::jit::Stack copy = scratch_arguments(op.schema(), stack);
      const Running trial(op, finding);
      stock(copy);
    }
    refuse(reported());
  }
  {
    const Running running(op, finding);
    stock(stack);
  }
  verdict().lower(reported());
}

}  // namespace samebits::bridge
