#include "torch/dispatch/shared_writes.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <thread>

#include "torch/session/random_stream.h"
#include "trace/digest.h"

namespace samebits::bridge {
namespace {

using trace::Moment;

std::atomic<trace::MomentSource> moment_source = nullptr;
std::atomic<WriteListener> write_listener = nullptr;
// A program in which only the main thread writes pays for no table.
std::atomic<bool> others_write = false;

// For as many of the latest objects as fit.
template <class Object>
class LastWrites {
 public:
  static void note(const c10::intrusive_ptr<Object>& object, std::int64_t offset, Write write,
                   Moment now) {
    static auto* const instance = new LastWrites;
    const std::optional<Slot> earlier = instance->exchange(object, offset, now);
    if (!earlier.has_value() || earlier->moment.actor == now.actor) return;
    // A worker's tasks may take turns with a buffer of its own.
    if (write == Write::replacement && earlier->thread == std::this_thread::get_id()) return;
    if (const WriteListener listener = write_listener) listener(write, earlier->moment);
  }

 private:
  struct Slot {
    c10::weak_intrusive_ptr<Object> object;  // keeps the address from being used again
    std::int64_t offset;
    Moment moment;
    std::thread::id thread;
  };

  std::optional<Slot> exchange(const c10::intrusive_ptr<Object>& object, std::int64_t offset,
                               Moment now) {
    // Waiting could be for ever in a forked child, and a race that is missed comes again.
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock.owns_lock()) return {};
    const auto address = reinterpret_cast<std::uintptr_t>(object.get());
    std::optional<Slot> earlier = std::exchange(
        slots_[trace::combine(address, offset) % slots_.size()],
        Slot{c10::weak_intrusive_ptr<Object>(object), offset, now, std::this_thread::get_id()});
    const bool is_same = earlier.has_value() && earlier->offset == offset &&
                         earlier->object._unsafe_get_target() == object.get();
    return is_same ? earlier : std::nullopt;
  }

  std::mutex mutex_;
  std::array<std::optional<Slot>, 4096> slots_;
};

// Views count as one only if they begin at the same element: rows or columns may be shared out.
void note_write(const at::Tensor& tensor, Write write, Moment now) {
  if (!tensor.defined() || !tensor.has_storage() || tensor.is_meta() ||
      tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides() || tensor.numel() == 0) {
    return;
  }
  // Counts come out the same in any order.
  if (at::isIntegralType(tensor.scalar_type(), true)) return;
  const auto storage =
      c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(tensor.storage().unsafeGetStorageImpl());
  LastWrites<c10::StorageImpl>::note(storage, tensor.storage_offset(), write, now);
}

Write write_of_in_place(const c10::OperatorHandle& op, const OpPolicy& policy) {
  const std::string_view name = op.operator_name().name;
  const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
  if (op.hasTag(at::Tag::inplace_view) || has("resize") || has("::set_")) return Write::none;
  if (has("index") || has("scatter") || has("put_") || has("masked") || has("embedding")) {
    return has("_add") || has("_reduce") ? Write::scattered_sum : Write::none;
  }
  const bool replaces =
      policy.generator_argument >= 0 || has("copy_") || has("fill_") || has("zero_");
  return replaces ? Write::replacement : Write::update;
}

bool is_noted(Moment now) {
  return now.actor != 0 && (others_write || now.actor != Moment::kMainActor);
}

}  // namespace

bool writes_are_noted() {
  const trace::MomentSource moments = moment_source.load(std::memory_order_relaxed);
  return moments != nullptr && is_noted(moments());
}

void watch_shared_writes(trace::MomentSource moments, WriteListener listener) {
  others_write = false;
  write_listener = listener;
  moment_source = moments;
}

SharedWrites::SharedWrites(const c10::OperatorHandle& op, const OpPolicy& policy)
    : arguments_(policy.arguments), generator_argument_(policy.generator_argument) {
  if (!policy.is_aten) return;
  const std::optional<int> running_mean = op.schema().argumentIndexWithName("running_mean");
  const std::optional<int> training = op.schema().argumentIndexWithName("training");
  if (running_mean.has_value() && training.has_value()) {
    write_ = Write::update;
    written_argument_ = *running_mean;
    training_argument_ = *training;
  } else if (policy.form == Form::in_place && arguments_ > 0) {
    write_ = write_of_in_place(op, policy);
  } else if (policy.form == Form::out) {
    write_ = Write::replacement;
    written_argument_ = arguments_ - 1;
  }
}

void SharedWrites::check_arguments(const torch::jit::Stack& stack) const {
  const trace::MomentSource moments = moment_source.load(std::memory_order_relaxed);
  if (moments == nullptr) return;
  const Moment now = moments();
  const auto arguments = torch::jit::last(stack, arguments_);
  if (generator_argument_ >= 0) {
    const auto generator = arguments[generator_argument_].toOptional<at::Generator>();
    if (now.actor != 0 && generator.has_value() && !is_default(generator) &&
        generator != callers_generator()) {
      LastWrites<c10::GeneratorImpl>::note(generator->getIntrusivePtr(), 0, Write::draw, now);
    } else if (now.actor == 0 && is_default(generator) && !callers_generator().has_value()) {
      if (const WriteListener listener = write_listener) listener(Write::streamless_draw, now);
    }
  }
  if (write_ == Write::none || !is_noted(now)) return;
  if (!others_write) others_write = true;
  if (training_argument_ >= 0 && !arguments[training_argument_].toBool()) return;
  const c10::IValue& written = arguments[written_argument_];
  if (written.isTensor()) return note_write(written.toTensor(), write_, now);
  if (!written.isTensorList()) return;
  for (const c10::IValue& tensor : written.toListRef()) note_write(tensor.toTensor(), write_, now);
}

}  // namespace samebits::bridge
