#include "torch/gpu/generators.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>
#include <pthread.h>

#include "torch/gpu/graphs.h"
#include "torch/gpu/mirrors.h"
#include "torch/gpu/philox_state.h"
#include "torch/gpu/runtime.h"
#include "torch/session/gpu_draws.h"
#include "torch/session/random_stream.h"
#include "torch/session/verdict.h"
#include "trace/digest.h"

namespace samebits::bridge {
namespace {

using Draw = c10::function_ref<void(const std::optional<at::Generator>&)>;

// Each draw from the stream moves a GPU's offset by this, four times a prime. An offset that is no
// multiple of it has been chosen by someone else.
constexpr std::uint64_t kOffsetPerDraw = 4 * std::uint64_t{16777259};

struct GpuSeeding {
  std::recursive_mutex mutex;
  std::optional<std::vector<std::uint64_t>> separate_seeds;
  bool offsets_are_sharded = false;
  std::map<int, std::uint64_t> excused_offsets;
  GpuDraws main_draws;
};

// Never destroyed: ops may run while the process exits.
GpuSeeding& seeding() {
  static auto* const instance = [] {
    // The thread that held the lock does not exist in a loader's forked worker, which seeds itself.
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&seeding().mutex); });
    return new GpuSeeding;
  }();
  return *instance;
}

const at::Generator& default_generator(c10::Device gpu) {
  return at::globalContext().defaultGenerator(gpu);
}

at::mt19937 engine_of(const at::Generator& generator) {
  auto* twister = generator.get<at::CPUGeneratorImpl>();
  const std::lock_guard lock(twister->mutex_);
  return twister->engine();
}

void move_offset(at::Generator generator, std::uint64_t offset) {
  const std::lock_guard lock(generator.mutex());
  generator.set_offset(offset);
}

bool is_separate(const at::Generator& gpu_default) {
  const std::uint64_t seed = gpu_default.current_seed();
  const auto& seeds = seeding().separate_seeds;
  if (!seeds.has_value()) return seed != at::detail::getDefaultCPUGenerator().current_seed();
  return std::find(seeds->begin(), seeds->end(), seed) != seeds->end();
}

// The caller's stream, and the lock on every GPU's generator. Finding the stream may need Python's
// lock, so that comes first.
class CallersStream {
 public:
  CallersStream() : cpu_(generator_or_callers({})), lock_(seeding().mutex) {}

  const at::Generator& cpu() const { return cpu_; }
  GpuDraws& draws() const { return is_default(cpu_) ? seeding().main_draws : gpu_draws_of(cpu_); }

  // A seed that the main stream gave to a GPU alone serves every stream.
  at::Generator generator_of(c10::Device gpu) const {
    const at::Generator& shared = default_generator(gpu);
    std::map<int, at::Generator>& own = draws().generators;
    if (is_default(cpu_) || (!own.contains(gpu.index()) && is_separate(shared))) return shared;
    at::Generator& generator = own[gpu.index()];
    if (!generator.defined())
      generator = at::make_generator<PhiloxState>(gpu, cpu_.current_seed(), 0);
    return generator;
  }

 private:
  at::Generator cpu_;
  std::lock_guard<std::recursive_mutex> lock_;
};

// The numbers are a function of the seed and the offset, as PyTorch's own are.
void draw_at_offset(const at::Generator& gpu, Draw draw) {
  const at::Generator twister = at::detail::createCPUGenerator();
  const std::uint64_t offset = gpu.get_offset();
  seed_with_key(twister, trace::combine(gpu.current_seed(), offset));
  draw(twister);
  move_offset(gpu, offset + ((offset + 4) % kOffsetPerDraw == 0 ? 8 : 4));
}

// Returns false, having drawn nothing, if the GPU's state is none that the stream accounts for.
bool draw_with_stream(const CallersStream& stream, const at::Generator& gpu, Draw draw) {
  GpuDraws& draws = stream.draws();
  const int index = gpu.device().index();
  std::uint64_t offset = gpu.get_offset();
  if (const auto excused = seeding().excused_offsets.extract(index);
      !excused.empty() && excused.mapped() == offset) {
    offset = (offset + kOffsetPerDraw - 1) / kOffsetPerDraw * kOffsetPerDraw;
    draws.trust_next_counts();
  }
  if (offset % kOffsetPerDraw != 0) return false;
  const DrawCount count{gpu.current_seed(), offset / kOffsetPerDraw};
  const at::mt19937 before = engine_of(stream.cpu());
  // A C++ program can seed or restore the stream unseen.
  if (!python_seeds_gpus() && !draws.is_untouched(before)) draws.trust_next_counts();
  if (draws.is_in_step(index, count)) {
    draw(std::nullopt);
    draws.record(index, count, before, engine_of(stream.cpu()));
  } else if (const std::optional<at::Generator> again = draws.replay(index, count)) {
    draw(again);
  } else {
    return false;
  }
  move_offset(gpu, offset + kOffsetPerDraw);
  return true;
}

// Returns what the verdict must be told, if a CPU run would have drawn other numbers.
std::optional<Finding> draw_for_default(c10::Device device, Draw draw) {
  const CallersStream stream;
  const at::Generator gpu = stream.generator_of(device);
  const bool sharded = seeding().offsets_are_sharded;
  const bool separate = !sharded && is_separate(gpu);
  if (!sharded && !separate && draw_with_stream(stream, gpu, draw)) return {};
  Finding finding{Level::machine, "torch.cuda.set_rng_state",
                  "or set_offset took the GPU off the CPU's random stream, so a CPU run would "
                  "differ; restore torch.get_rng_state() with it"};
  if (sharded) {
    finding = {Level::machine, "DTensor", "gives each shard random numbers that a CPU mesh lacks"};
  } else if (separate) {
    finding = {Level::machine, "torch.cuda.manual_seed",
               "gave the GPU a random stream of its own, so a CPU run would differ"};
  }
  if (verdict().refuses(finding.level)) return finding;
  separate ? draw_from_mirror(gpu, draw) : draw_at_offset(gpu, draw);
  return finding;
}

bool would_draw(const c10::OperatorHandle& op, const torch::jit::Stack& stack, c10::Device gpu) {
  const c10::FunctionSchema& schema = op.schema();
  if (!op.hasTag(at::Tag::nondeterministic_seeded) || schema.name().ends_with("backward")) {
    return false;
  }
  const auto arguments = torch::jit::last(stack, schema.arguments().size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const c10::IValue& argument = arguments[i];
    if (argument.isGenerator() && !is_gpu_default(gpu, argument.toGenerator())) return false;
    const bool is_rate = schema.arguments()[i].name().starts_with("dropout") && argument.isDouble();
    if (is_rate && argument.toDouble() == 0) return false;
  }
  return true;
}

}  // namespace

void with_generator_for(c10::Device device, const std::optional<at::Generator>& given, Draw draw) {
  if (!device.is_cuda()) return draw(given);
  TORCH_CHECK(!is_capturing(device),
              "samebits: every replay of this CUDA graph would repeat a random op's numbers. "
              "Capture it with torch.cuda.graph, on the thread that runs the op, or draw the "
              "numbers outside the graph.");
  if (!is_gpu_default(device, given)) {
    if (given->device().is_cpu()) return draw(given);
    const std::lock_guard lock(seeding().mutex);
    return draw_from_mirror(*given, draw);
  }
  if (std::optional<Finding> finding = draw_for_default(device, draw)) {
    if (verdict().refuses(finding->level)) refuse(*finding);
    verdict().lower(std::move(*finding));
  }
}

bool is_gpu_default(c10::Device gpu, const std::optional<at::Generator>& given) {
  return !given.has_value() || !given->defined() || *given == default_generator(gpu);
}

at::Generator callers_gpu_generator(c10::Device gpu) {
  const GraphDraws* graph = GraphDraws::capturing_on(gpu);
  return graph != nullptr ? graph->generator() : CallersStream().generator_of(gpu);
}

void run_seeded_from_stream(const c10::OperatorHandle& op, const torch::jit::Stack& stack,
                            c10::Device gpu, c10::function_ref<void()> run) {
  thread_local bool is_seeded = false;
  // A graph gives PyTorch's kernels the generator's state at each replay.
  if (is_seeded || !would_draw(op, stack, gpu) || is_capturing(gpu)) return run();
  const std::uint64_t key = draw_key_for(gpu, {});
  const std::lock_guard lock(seeding().mutex);
  at::Generator generator = default_generator(gpu);
  const auto set = [&](std::uint64_t seed, std::uint64_t offset) {
    const std::lock_guard own_lock(generator.mutex());
    generator.set_current_seed(seed);
    generator.set_offset(offset);
  };
  const auto put_back =
      c10::make_scope_exit([&, seed = generator.current_seed(), offset = generator.get_offset()] {
        set(seed, offset);
        is_seeded = false;
      });
  set(key, 0);
  is_seeded = true;
  run();
}

void excuse_offset(c10::Device gpu) {
  if (is_capturing(gpu)) return;
  const std::lock_guard lock(seeding().mutex);
  seeding().excused_offsets[gpu.index()] = default_generator(gpu).get_offset();
}

void note_stream_event(StreamEvent event) {
  const CallersStream stream;
  switch (event) {
    case StreamEvent::read: return stream.draws().note_read(engine_of(stream.cpu()));
    case StreamEvent::restored: return stream.draws().note_restored(engine_of(stream.cpu()));
    case StreamEvent::seeded: return stream.draws().note_seeded();
  }
}

void set_separate_seeds(std::vector<std::uint64_t> seeds) {
  const std::lock_guard lock(seeding().mutex);
  seeding().separate_seeds = std::move(seeds);
}

bool python_seeds_gpus() {
  const std::lock_guard lock(seeding().mutex);
  return seeding().separate_seeds.has_value();
}

void set_offsets_are_sharded(bool sharded) {
  const std::lock_guard lock(seeding().mutex);
  seeding().offsets_are_sharded = sharded;
}

std::uint64_t draw_key_for(c10::Device device, const std::optional<at::Generator>& generator) {
  std::uint64_t key = 0;
  with_generator_for(device, generator,
                     [&](const auto& chosen) { key = next_key(generator_or_callers(chosen)); });
  return key;
}

RandomKey draw_key(const std::optional<at::Generator>& generator) {
  GraphDraws* graph = GraphDraws::capturing_on(DeviceScope::device());
  if (graph == nullptr) return draw_key_for(DeviceScope::device(), generator);
  const void* word = graph->add_key(generator).const_data_ptr();
  return RandomKey::stored_at(static_cast<const std::uint64_t*>(word));
}

}  // namespace samebits::bridge
