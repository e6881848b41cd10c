#include "torch/hook/registry.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>

#include <map>
#include <mutex>
#include <set>

#include "torch/accelerator/gradient_rules.h"
#include "torch/hook/autocast.h"
#include "torch/hook/guard.h"
#include "torch/tensors.h"

namespace samebits::bridge {
namespace {

using c10::DispatchKey;
using c10::OperatorHandle;
using Name = std::pair<std::string, std::string>;  // of the op and of the overload
using Registrations = std::vector<c10::RegistrationHandleRAII>;

c10::Dispatcher& dispatcher() { return c10::Dispatcher::singleton(); }

c10::RegistrationHandleRAII register_kernel(const OperatorHandle& op, DispatchKey key,
                                            c10::KernelFunction kernel) {
  return dispatcher().registerImpl(op.operator_name(), key, std::move(kernel), std::nullopt,
                                   nullptr, "samebits");
}

// A graph that was built before `disable` may still need these, so they stay for good.
Registrations* define_own_ops() {
  auto* registrations = new Registrations;
  for (const auto& [text, kernel] : table().own_ops) {
    const c10::FunctionSchema schema = torch::jit::parseSchema(text);
    registrations->push_back(dispatcher().registerDef(schema, "samebits"));
    const OperatorHandle op = dispatcher().findSchemaOrThrow(schema.name().c_str(), "");
    for (const DispatchKey key : {DispatchKey::CPU, DispatchKey::CUDA, DispatchKey::Meta}) {
      registrations->push_back(register_kernel(op, key, make_own_op(op, kernel)));
    }
  }
  return registrations;
}

bool is_view(const c10::FunctionSchema& schema) {
  const auto aliases = [](const c10::Argument& result) { return result.alias_info() != nullptr; };
  return !schema.is_mutable() && !schema.returns().empty() &&
         std::all_of(schema.returns().begin(), schema.returns().end(), aliases);
}

bool has_backend_kernel(const OperatorHandle& op) {
  return op.hasKernelForAnyDispatchKey(c10::DispatchKeySet{DispatchKey::CPU, DispatchKey::CUDA}) ||
         op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd) ||
         op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutogradNonFunctional);
}

class IgnoreWarnings final : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

Registrations guards_for(const OperatorHandle& op) {
  const std::string& name = op.operator_name().name;
  const Treatment treatment(op);
  const bool composite =
      op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) && !has_backend_kernel(op);
  const bool guard_composite =
      treatment.rewrites() || !treatment.is_aten || computes_directly(name);
  // `lift_fresh` is a view too, but tells a recording where data enters.
  const bool harmless = treatment.is_aten && is_view(op.schema()) && name != "aten::lift_fresh";
  Registrations registrations;
  if (harmless || name.starts_with("samebits::") || (composite && !guard_composite)) {
    return registrations;
  }
  // PyTorch warns when a factory's own kernel is replaced. The guard calls that kernel.
  IgnoreWarnings ignore;
  const c10::WarningUtils::WarningHandlerGuard quiet(&ignore);
  registrations.push_back(
      register_kernel(op, DispatchKey::BackendSelect, make_guard(op, treatment)));
  const bool unseen = composite && treatment.exact != Exact::always &&
                      !op.hasKernelForDispatchKey(DispatchKey::Autograd);
  const bool rewritten = treatment.rewrites() && treatment.form != Form::out;
  if (!unseen && !rewritten && !is_fused_only_on_gpu(op)) return registrations;
  for (const DispatchKey key : {DispatchKey::AutogradCPU, DispatchKey::AutogradCUDA}) {
    if (key == DispatchKey::AutogradCPU && !unseen && !rewritten) continue;
    if (op.hasKernelForDispatchKey(key)) continue;
    registrations.push_back(register_kernel(op, key, make_composite_guard(treatment)));
  }
  return registrations;
}

// Names whose guards are missing or out of date. Nothing else is locked while its mutex is held.
class Backlog {
 public:
  void add(Name name) {
    const std::lock_guard lock(mutex_);
    names_.insert(std::move(name));
    waiting_ = true;
  }

  std::set<Name> take() {
    const std::lock_guard lock(mutex_);
    waiting_ = false;
    return std::exchange(names_, {});
  }

  bool waiting() const { return waiting_.load(std::memory_order_acquire); }

 private:
  std::mutex mutex_;
  std::set<Name> names_;
  std::atomic<bool> waiting_ = false;
};

class Listener final : public c10::OpRegistrationListener {
 public:
  explicit Listener(Backlog& backlog) : backlog_(backlog) {}

  void onOperatorRegistered(const OperatorHandle& op) override {
    backlog_.add({op.operator_name().name, op.operator_name().overload_name});
  }
  void onOperatorDeregistered(const OperatorHandle& op) override { onOperatorRegistered(op); }

 private:
  Backlog& backlog_;
};

struct Registry {
  std::recursive_mutex mutex;
  Backlog backlog;
  std::optional<c10::RegistrationHandleRAII> listener;
  std::map<Name, Registrations> guards;
};

std::atomic<bool> passive = false;

// Never destroyed: ops may run while the process exits.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

void install_guards() {
  [[maybe_unused]] static const Registrations* const own_ops = define_own_ops();
  Registry& state = registry();
  const std::lock_guard lock(state.mutex);
  passive = false;
  if (state.listener.has_value()) return;
  // A new listener hears of every existing op.
  state.listener = dispatcher().addRegistrationListener(std::make_unique<Listener>(state.backlog));
  guard_new_ops();
  install_autocast_rules();
  install_gradient_rules();
}

void install_passive_guards() {
  select_isa();
  install_guards();
  passive = true;
}

bool guards_are_passive() { return passive.load(std::memory_order_relaxed); }

void remove_guards() {
  Registry& state = registry();
  const std::lock_guard lock(state.mutex);
  state.listener.reset();
  state.backlog.take();
  state.guards.clear();
  remove_autocast_rules();
  remove_gradient_rules();
}

void guard_new_ops() {
  Registry& state = registry();
  if (!state.backlog.waiting()) return;
  const std::lock_guard lock(state.mutex);
  for (const Name& name : state.backlog.take()) {
    state.guards.erase(name);
    const auto op = dispatcher().findSchema({name.first, name.second});
    if (op.has_value()) state.guards.emplace(name, guards_for(*op));
  }
}

void review_op(const std::string& name) {
  Registry& state = registry();
  const std::lock_guard lock(state.mutex);
  // PyTorch's own ops are complete, and may be running on another thread.
  for (auto at = state.guards.lower_bound({name, ""});
       at != state.guards.end() && at->first.first == name && !name.starts_with("aten::"); ++at) {
    state.backlog.add(at->first);
  }
  guard_new_ops();
}

}  // namespace samebits::bridge
