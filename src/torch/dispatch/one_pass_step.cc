#include "torch/dispatch/one_pass_step.h"

#include <ATen/PythonTorchFunctionTLS.h>
#include <c10/core/GradMode.h>

#include "cpu/ieee_scope.h"
#include "torch/dispatch/registration.h"
#include "torch/dispatch/shared_writes.h"
#include "torch/record/watcher.h"
#include "torch/support/floating.h"
#include "torch/support/tensors.h"
#include "torch/support/thread_mode.h"

namespace samebits::bridge {
namespace {

bool ops_go_unseen() {
  return thread_mode() == ThreadMode::normal && !guards_are_passive() &&
         Watcher::current() == nullptr && !writes_are_noted() && !c10::GradMode::is_enabled() &&
         c10::impl::tls_local_dispatch_key_set().included_ == c10::default_included_set &&
         !at::impl::torch_function_mode_enabled();
}

bool is_ordinary(const Tensor& tensor) {
  using enum c10::DispatchKey;
  constexpr c10::DispatchKeySet kKeys{CPU, ADInplaceOrView, AutogradCPU, AutocastCPU};
  return tensor.defined() && tensor.key_set() == kKeys &&
         (tensor.scalar_type() == at::kFloat || tensor.scalar_type() == at::kDouble) &&
         tensor.is_non_overlapping_and_dense() && tensor.storage().data() != nullptr &&
         !tensor._fw_grad(0).defined();
}

bool lines_up(const OnePassStep& step, std::size_t item) {
  const Tensor& parameter = step.lists[0][item];
  for (std::size_t i = 0; i < step.lists.size(); ++i) {
    const Tensor& tensor = step.lists[i][item];
    if (!is_ordinary(tensor) || tensor.dtype() != parameter.dtype() ||
        tensor.sizes() != parameter.sizes() || tensor.strides() != parameter.strides()) {
      return false;
    }
    for (std::size_t j = 0; j < i; ++j) {
      if (overlaps(tensor, step.lists[j][item])) return false;
    }
  }
  return step.counts.empty() || (is_ordinary(step.counts[item]) && step.counts[item].numel() == 1);
}

bool suits_one_pass(const OnePassStep& step) {
  const std::size_t items = step.lists[0].size();
  const auto is_whole = [&](const std::vector<Tensor>& list) { return list.size() == items; };
  if (!std::ranges::all_of(step.lists, is_whole) || (step.corrections && !is_whole(step.counts))) {
    return false;
  }
  for (std::size_t item = 0; item < items; ++item) {
    if (!lines_up(step, item)) return false;
  }
  // PyTorch's ops refuse a number that float32 cannot hold.
  const OptimizerSettings& s = step.settings;
  return std::ranges::all_of(std::array{s.rate.constant, s.weight_decay, s.dampening, s.momentum},
                             [](double number) { return std::abs(number) < 1e12; });
}

template <class T>
T* written_in_place(const Tensor& tensor) {
  tensor.unsafeGetTensorImpl()->bump_version();
  return tensor.mutable_data_ptr<T>();
}

double count_one_more(const Tensor& count) {
  const cpu::IeeeScope scope;
  return with_real_type(count, [&]<class T>(T) -> double { return ++*written_in_place<T>(count); });
}

}  // namespace

bool try_one_pass_step(const OnePassStep& step) {
  if (!ops_go_unseen() || !suits_one_pass(step)) return false;
  OptimizerSettings settings = step.settings;
  std::optional<double> corrected_for;
  for (std::size_t item = 0; item < step.lists[0].size(); ++item) {
    if (step.corrections) {
      const double count = count_one_more(step.counts[item]);
      if (std::exchange(corrected_for, count) != count) {
        std::tie(settings.mean_correction, settings.deviation_correction) = step.corrections(count);
      }
    }
    const Tensor& x = step.lists[0][item];
    with_real_type(x, [&]<class T>(T) {
      OptimizerArgs<T> args{settings, x.numel(), written_in_place<T>(x),
                            const_cast<T*>(step.lists[1][item].const_data_ptr<T>()),
                            static_cast<int>(step.lists.size()) - 2};
      for (int i = 0; i < args.state_count; ++i) {
        args.states[i] = written_in_place<T>(step.lists[2 + i][item]);
      }
      device().run(args);
    });
  }
  return true;
}

}  // namespace samebits::bridge
