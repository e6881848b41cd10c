#include "torch/record/watcher.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/thread_name.h>

#include <cstring>

#include "torch/gpu/runtime.h"
#include "torch/record/call_draft.h"
#include "torch/record/timer.h"
#include "torch/session/verdict.h"
#include "torch/support/thread_mode.h"
#include "trace/torch_versions.h"
#include "trace/writer.h"

namespace samebits::bridge {
namespace {

using trace::Op;

thread_local int hidden_depth = 0;
thread_local int callback_depth = 0;

void say(const std::string& text) {
  std::fprintf(stderr, "samebits: %s\n", printable(text).c_str());
}

// A foreach op on the CPU is its single-tensor ops, which line up with those of any other route.
// A functional collective is the c10d op that it calls.
bool is_left_out(const c10::OperatorHandle& op, const OpPolicy& policy) {
  const std::string_view name = op.operator_name().name;
  if (name.starts_with("aten::_foreach_"))
    return !op.hasKernelForDispatchKey(c10::DispatchKey::CPU);
  return name.starts_with("profiler::") || (policy.is_collective && !name.starts_with("c10d::"));
}

// Its ops, and those of the callbacks that it runs, are the end of a collective.
bool is_backend_thread() {
  thread_local const bool is_one = [] {
    const std::string name = c10::getThreadName();
    return name == "pt_gloo_runloop" || name == kBackgroundThreadName;
  }();
  return is_one;
}

// They are in its first argument, except where the op only sends or waits.
std::vector<Tensor> written_by_collective(const c10::OperatorHandle& op, const c10::IValue& first) {
  std::vector<Tensor> tensors;
  if (!op.operator_name().name.ends_with('_')) return tensors;
  for_each_leaf(first, [&](const c10::IValue& leaf) { tensors.push_back(leaf.toTensor()); });
  return tensors;
}

class RunWatcher final : public Watcher {
 public:
  explicit RunWatcher(const WatchOptions& options)
      : path_(options.path),
        torch_version_(trace::torch_version(options.settings)),
        timed_(options.timed),
        records_ops_(options.descriptor >= 0 && !options.light && !timed_),
        places_(timed_ ? nullptr : options.find_place) {
    if (!options.expected.empty()) expectation_.emplace(options.expected);
    if (options.descriptor >= 0) writer_.emplace(options.descriptor, options.settings);
    check_writer();
  }

  bool wants_ops() const {
    return records_ops_ || timed_ || (expectation_.has_value() && expectation_->has_ops());
  }

  void observe(const c10::OperatorHandle& op, const OpPolicy& policy, torch::jit::Stack& stack,
               c10::function_ref<void()> run) override {
    if (!timed_ && is_left_out(op, policy)) return run();
    const std::optional<c10::Device> gpu = gpu_among(torch::jit::last(stack, policy.arguments));
    hide(true);
    const auto show = c10::make_scope_exit([] { hide(false); });
    // A graph's ops do not run while it is captured, and are not seen when it is replayed.
    if (gpu.has_value() && is_capturing(*gpu)) return run();
    if (callback_depth > 0 || is_backend_thread()) {
      run();
      return attribute_to_collective(torch::jit::last(stack, op.schema().returns().size()));
    }
    const Place place = places_.here();
    if (timed_) return timer_.time({place.module, intern(op.operator_name().name)}, gpu, run);
    if (policy.is_collective) {
      data_arrives(op.operator_name().name,
                   written_by_collective(op, torch::jit::peek(stack, 0, policy.arguments)));
      return run();
    }
    if (policy.leaves_memory_unwritten) {
      run();
      if (policy.form == Form::functional)
        provenance_.set(stack.back().toTensor(), {0, place.line});
      return;
    }
    CallDraft draft(op, policy, stack, provenance_);
    run();
    if (draft.complete(stack)) return commit(draft, place);
    for (const Tensor& tensor : draft.written()) provenance_.set(tensor, {});
  }

  void data_enters(std::string_view source, const std::vector<Tensor>& tensors) override {
    if (timed_ || !wants_ops() || hidden_depth > 0 || tensors.empty()) return;
    Draft draft;
    draft.op.name = intern(source);
    draft.op.flags = Op::kEnters;
    for (const Tensor& tensor : tensors) draft.add_output(tensor);
    commit(draft, places_.here());
  }

  void data_arrives(std::string_view collective, const std::vector<Tensor>& tensors) override {
    if (timed_ || tensors.empty()) return;
    Draft draft;
    draft.op.name = intern(collective);
    draft.op.flags = Op::kReceives;
    for (const Tensor& tensor : tensors) draft.add_unread_output(tensor);
    commit(draft, places_.here());
  }

  void step(const std::vector<std::string>& names, const std::vector<Tensor>& tensors) override {
    trace::Step step{.line = places_.here().line};
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const uint64_t digest = quick_digest(tensors[i]);
      step.fingerprint = trace::combine(step.fingerprint, digest);
      if (wants_ops()) step.tensors.emplace_back(intern(names.at(i)), digest);
    }
    const std::lock_guard lock(mutex_);
    if (writer_.has_value()) writer_->write(step);
    check_writer();
    // The first step warms up, and so counts only if it is the only one.
    if (++steps_ == 1) first_step_times_ = timer_.take();
    if (expectation_.has_value() && !differs_) raise_if(expectation_->check(step));
  }

  void note(std::string_view kind, std::string_view line, std::string_view subject, uint64_t key,
            uint64_t value) override {
    const std::lock_guard lock(mutex_);
    if (writer_.has_value())
      writer_->write(trace::Note{intern(kind), intern(line), intern(subject), key, value});
  }

  int finish() override {
    abandon();
    const std::lock_guard lock(mutex_);
    if (writer_.has_value()) {
      for (const auto& [key, timing] : steps_ == 1 ? first_step_times_ : timer_.take())
        writer_->write(timing);
      writer_->finish();
      check_writer();
      writer_.reset();
    }
    if (!expectation_.has_value()) return 0;
    return differs_ ? 1 : judge(expectation_->finish());
  }

 private:
  void attribute_to_collective(c10::ArrayRef<c10::IValue> results) {
    for (const c10::IValue& result : results) {
      for_each_leaf(result, [&](const c10::IValue& leaf) {
        if (leaf.isTensor()) provenance_.set(leaf.toTensor(), {latest_collective_});
      });
    }
  }

  void commit(Draft& draft, const Place& place) {
    Op& op = draft.op;
    op.module = place.module;
    op.line = place.line;
    op.stack = place.stack;
    if (place.backward) op.flags |= Op::kBackward;
    if (place.optimizer) op.flags |= Op::kOptimizer;
    if (place.side_thread) op.flags |= Op::kSideThread;
    if (at::GradMode::is_enabled()) op.flags |= Op::kGradients;
    const std::lock_guard lock(mutex_);
    ++ops_;
    if (op.has(Op::kReceives)) latest_collective_ = ops_;
    for (trace::Value& input : op.inputs) input.age = input.age == 0 ? 0 : ops_ - input.age;
    for (const Tensor& tensor : draft.written()) provenance_.set(tensor, {ops_});
    if (writer_.has_value() && records_ops_) writer_->write(op);
    check_writer();
    if (expectation_.has_value() && !differs_) raise_if(expectation_->check(op));
  }

  void check_writer() {
    if (!writer_.has_value() || writer_->error() == 0) return;
    say("stopped recording to " + path_ + ": " + std::strerror(writer_->error()) +
        ". The run goes on.");
    writer_.reset();
    records_ops_ = false;
  }

  void raise_if(std::optional<trace::Cause> cause) {
    if (!cause.has_value() || !expectation_.has_value()) return;
    differs_ = true;
    trace::blame_torch_versions(*cause, torch_version_,
                                trace::torch_version(expectation_->recorded_settings()),
                                {.names = {"this run", "the recorded run"}});
    TORCH_CHECK(false, printable("samebits: this run differs from the recording in step " +
                                 std::to_string(cause->first.has_value() ? steps_ + 1 : steps_) +
                                 ". " + cause->what + ' ' + cause->fix));
  }

  static int judge(const trace::Expectation::Tally& tally) {
    std::string text =
        std::to_string(tally.steps) + " of " + std::to_string(tally.recorded_steps) + " steps";
    if (tally.recorded_ops > 0) {
      text += " and " + std::to_string(tally.ops) + " of " + std::to_string(tally.recorded_ops) +
              " ops";
    }
    text += " match the recording";
    if (tally.cut_short) text += ", which was cut short";
    if (tally.steps_beyond > 0)
      text += "; " + std::to_string(tally.steps_beyond) + " more steps went unchecked";
    say(text);
    const bool covered = tally.recorded_steps > 0 || tally.recorded_ops == 0 || tally.ops > 0;
    return covered && tally.steps == tally.recorded_steps && tally.steps_beyond == 0 ? 0 : 2;
  }

  std::string path_;
  std::string torch_version_;
  bool timed_;
  std::atomic<bool> records_ops_;
  Places places_;
  Provenance provenance_;
  std::mutex mutex_;
  std::optional<trace::Writer> writer_;
  std::optional<trace::Expectation> expectation_;
  bool differs_ = false;
  uint64_t ops_ = 0;
  std::atomic<uint64_t> latest_collective_ = 0;
  uint64_t steps_ = 0;
  OpTimer timer_;
  OpTimer::Times first_step_times_;
};

// Watchers are never destroyed: another thread's op may still be in one.
std::atomic<RunWatcher*> active = nullptr;

}  // namespace

Watcher& Watcher::start(const WatchOptions& options) {
  auto* watcher = new RunWatcher(options);
  ops_are_watched = watcher->wants_ops();
  return *(active = watcher);
}

void Watcher::abandon() {
  active = nullptr;
  ops_are_watched = false;
}

Watcher* Watcher::current() {
  RunWatcher* watcher = active.load(std::memory_order_acquire);
  return watcher != nullptr && hidden_depth == 0 && watcher->wants_ops() ? watcher : nullptr;
}

void Watcher::hide(bool hidden) { hidden_depth += hidden ? 1 : -1; }

void Watcher::in_callback(bool inside) { callback_depth += inside ? 1 : -1; }

}  // namespace samebits::bridge
