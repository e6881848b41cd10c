#include "torch/dispatch/registration.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>

#include <list>
#include <map>
#include <mutex>

#include "torch/dispatch/autocast.h"
#include "torch/dispatch/dispatch_table.h"
#include "torch/dispatch/gradient_rules.h"
#include "torch/dispatch/guard.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

using c10::DispatchKey;
using c10::OperatorHandle;
using Name = std::pair<std::string, std::string>;  // of the op and of the overload
using Registrations = std::vector<c10::RegistrationHandleRAII>;

c10::Dispatcher& dispatcher() { return c10::Dispatcher::singleton(); }

// A graph that was built before `disable` may still need these, so they stay for good.
Registrations* define_own_ops() {
  auto* registrations = new Registrations;
  for (const std::string& text : op_registry().own_schemas) {
    const c10::FunctionSchema schema = torch::jit::parseSchema(text);
    registrations->push_back(dispatcher().registerDef(schema, "samebits"));
    const OperatorHandle op = dispatcher().findSchemaOrThrow(schema.name().c_str(), "");
    for (const DispatchKey key : {DispatchKey::CPU, DispatchKey::CUDA, DispatchKey::Meta}) {
      registrations->push_back(dispatcher().registerImpl(op.operator_name(), key, make_own_op(op),
                                                         std::nullopt, nullptr, "samebits"));
    }
  }
  return registrations;
}

bool is_view(const c10::FunctionSchema& schema) {
  const auto aliases = [](const c10::Argument& result) { return result.alias_info() != nullptr; };
  return !schema.is_mutable() && !schema.returns().empty() &&
         std::all_of(schema.returns().begin(), schema.returns().end(), aliases);
}

class IgnoreWarnings final : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

// The guards of one op. Use it only under the dispatcher's mutex.
class OpGuards {
 public:
  // An op that is being defined has yet to get its kernels, and nothing announces those.
  OpGuards(const OperatorHandle& op, bool is_being_defined)
      : op_(op), policy_(op), awaits_kernels_(is_being_defined) {
    if (!is_being_defined) {
      install();
    } else if (!op.operator_name().name.starts_with("samebits::")) {
      install_backend_guard();
      for (const DispatchKey key : late_guard_keys()) {
        upper_.emplace_back(op, key, make_late_guard(policy_, key));
      }
    }
  }

  // Changes nothing that is still right, since another thread may be calling the op.
  void review() {
    const bool is_unchanged = !awaits_kernels_ && was_composite_ == is_composite(op_) &&
                              had_autograd_ == op_.hasKernelForDispatchKey(DispatchKey::Autograd);
    if (is_unchanged) return stay_in_front();
    upper_.clear();
    if (policy_.is_aten) backend_.reset();
    awaits_kernels_ = false;
    stay_in_front();
    install();
  }

  // A factory may register a BackendSelect kernel of its own.
  void stay_in_front() {
    if (!backend_.has_value() || !backend_->is_overridden()) return;
    backend_.reset();
    install_backend_guard();
  }

  bool is_final() const { return policy_.is_aten && !awaits_kernels_; }

 private:
  void install() {
    const std::string& name = op_.operator_name().name;
    was_composite_ = is_composite(op_);
    had_autograd_ = op_.hasKernelForDispatchKey(DispatchKey::Autograd);
    const bool guard_composite = policy_.rewrites() || !policy_.is_aten || computes_directly(name);
    // `lift_fresh` is a view too, but tells a recording where data enters.
    const bool harmless = policy_.is_aten && is_view(op_.schema()) && name != "aten::lift_fresh";
    if (harmless || name.starts_with("samebits::") || (was_composite_ && !guard_composite)) return;
    if (!backend_.has_value()) install_backend_guard();
    const bool unseen = was_composite_ && policy_.exact != Exact::always && !had_autograd_;
    const bool rewritten = policy_.rewrites() && policy_.form != Form::out;
    if (!unseen && !rewritten && !is_fused_only_on_gpu(op_)) return;
    for (const DispatchKey key : {DispatchKey::AutogradCPU, DispatchKey::AutogradCUDA}) {
      if (key == DispatchKey::AutogradCPU && !unseen && !rewritten) continue;
      if (op_.hasKernelForDispatchKey(key)) continue;
      upper_.emplace_back(op_, key, make_composite_guard(policy_));
    }
  }

  void install_backend_guard() {
    // PyTorch warns when a factory's own kernel is replaced. The guard calls that kernel.
    IgnoreWarnings ignore;
    const c10::WarningUtils::WarningHandlerGuard quiet(&ignore);
    backend_.emplace(op_, DispatchKey::BackendSelect, make_guard(op_, policy_));
  }

  std::vector<DispatchKey> late_guard_keys() const {
    if (policy_.exact == Exact::always || policy_.is_aten) return {};
    std::vector<DispatchKey> keys = {DispatchKey::AutogradCPU, DispatchKey::AutogradCUDA};
    // Without a tensor there is no autograd key.
    if (!policy_.takes_tensors) keys = {DispatchKey::ADInplaceOrView};
    std::erase_if(keys, [&](DispatchKey key) { return op_.hasKernelForDispatchKey(key); });
    return keys;
  }

  OperatorHandle op_;
  OpPolicy policy_;
  bool awaits_kernels_;
  bool was_composite_ = false;
  bool had_autograd_ = false;
  std::optional<InstalledKernel> backend_;
  std::list<InstalledKernel> upper_;
};

enum class Phase : std::uint8_t { removed, installing, installed };

struct Registry {
  std::mutex installation;
  std::optional<c10::RegistrationHandleRAII> listener;
  std::atomic<Phase> phase = Phase::removed;
  // Under the dispatcher's mutex.
  std::map<Name, OpGuards> guards;
  std::vector<Name> new_ops;
};

std::atomic<bool> passive = false;
std::atomic<bool> has_new_ops = false;

// Never destroyed: ops may run while the process exits.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

class Listener final : public c10::OpRegistrationListener {
 public:
  void onOperatorRegistered(const OperatorHandle& op) override {
    Registry& state = registry();
    const Phase phase = state.phase;
    if (phase == Phase::removed) return;
    state.guards.try_emplace(name_of(op), op, phase == Phase::installed);
    if (phase == Phase::installing) return;
    state.new_ops.push_back(name_of(op));
    has_new_ops = true;
  }

  void onOperatorDeregistered(const OperatorHandle& op) override {
    registry().guards.erase(name_of(op));
  }

 private:
  static Name name_of(const OperatorHandle& op) {
    return {op.operator_name().name, op.operator_name().overload_name};
  }
};

}  // namespace

void install_guards() {
  [[maybe_unused]] static const Registrations* const own_ops = define_own_ops();
  Registry& state = registry();
  const std::lock_guard lock(state.installation);
  passive = false;
  if (state.listener.has_value()) return;
  state.phase = Phase::installing;
  // A new listener hears of every existing op.
  state.listener = dispatcher().addRegistrationListener(std::make_unique<Listener>());
  state.phase = Phase::installed;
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
  const std::lock_guard lock(state.installation);
  {
    const std::lock_guard tables(dispatcher_mutex());
    state.phase = Phase::removed;
    state.guards.clear();
  }
  state.listener.reset();
  remove_autocast_rules();
  remove_gradient_rules();
}

void review_new_ops() {
  if (!has_new_ops.load(std::memory_order_acquire)) return;
  Registry& state = registry();
  const std::lock_guard lock(dispatcher_mutex());
  for (const Name& name : std::exchange(state.new_ops, {})) {
    const auto found = state.guards.find(name);
    if (found != state.guards.end()) found->second.stay_in_front();
  }
  has_new_ops = false;
}

void review_op(const std::string& name) {
  std::map<Name, OpGuards>& guards = registry().guards;
  const std::lock_guard lock(dispatcher_mutex());
  for (auto at = guards.lower_bound({name, ""}); at != guards.end() && at->first.first == name;
       ++at) {
    if (!at->second.is_final()) at->second.review();
  }
}

}  // namespace samebits::bridge
