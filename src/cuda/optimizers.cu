// What a training step does to every parameter at once: the optimizer's update, GradScaler's
// unscaling, and the norms that clipping needs.
#include "cuda/kernels.h"
#include "cuda/teams.h"
#include "cuda/tensor_table.h"

namespace samebits::cuda {
namespace {

constexpr int kListThreads = 256;
constexpr int kChunkLength = 16 * kListThreads;

template <class T>
struct OptimizerKernel {
  static constexpr int kThreads = kListThreads;
  static constexpr int kTensors = 2 + kMaxOptimizerStates;
  using Shared = spec::StepFactors<T>;
  OptimizerStep step;
  TensorTable table{0b111111, kChunkLength};

  struct Values {
    T x, g, states[kMaxOptimizerStates];
  };

  SAMEBITS_DEVICE void operator()(Shared& factors) const {
    const OptimizerSettings& settings = step.settings;
    if (settings.found_inf != nullptr && *settings.found_inf == 1) return;
    const TensorTable::Chunk chunk = table.own_chunk();
    if (thread_in_block() == 0) {
      const auto* steps = static_cast<const float*>(table.data(chunk.entry, kTensors));
      factors = spec::step_factors<T>(settings, steps == nullptr ? 0 : *steps);
    }
    __syncthreads();
    const auto load = [&](int k, int64_t i) {
      return load_floating<T>(table.data(chunk.entry, k), step.types[k], i);
    };
    const auto store = [&](int k, int64_t i, T value) {
      store_floating(table.data(chunk.entry, k), step.types[k], i, value);
    };
    read_ahead<4, int64_t>(
        chunk.first + thread_in_block(), lesser(chunk.first + kChunkLength, chunk.count), kThreads,
        [&](int64_t i) {
          Values values{load(0, i), load(1, i)};
#pragma unroll
          for (int k = 0; k < kMaxOptimizerStates; ++k) {
            if (k < step.states) values.states[k] = load(2 + k, i);
          }
          return values;
        },
        [&](int64_t i, Values values) {
          if (settings.grad_scale != nullptr) store(1, i, values.g /= T(*settings.grad_scale));
          store(0, i, spec::optimizer_step(settings, factors, values.x, values.g, values.states));
#pragma unroll
          for (int k = 0; k < kMaxOptimizerStates; ++k) {
            if (k < step.states) store(2 + k, i, values.states[k]);
          }
        });
  }
};

template <class T>
struct UnscaleKernel {
  static constexpr int kThreads = kListThreads;
  Unscaling unscaling;
  TensorTable table{0b1, kChunkLength};

  SAMEBITS_DEVICE void operator()() const {
    const TensorTable::Chunk chunk = table.own_chunk();
    void* gradient = table.data(chunk.entry, 0);
    const T factor = *unscaling.factor;
    read_ahead<4, int64_t>(
        chunk.first + thread_in_block(), lesser(chunk.first + kChunkLength, chunk.count), kThreads,
        [&](int64_t i) { return load_floating<T>(gradient, unscaling.type, i); },
        [&](int64_t i, T value) {
          // Every thread that writes here writes the same.
          if (!(spec::abs(value) < T(kInfinity))) *unscaling.found_inf = 1;
          store_floating(gradient, unscaling.type, i, value * factor);
        });
  }
};

template <class Kernel>
void launch_table(const Queue& queue, const char* name, Kernel kernel,
                  std::span<const TensorEntry> entries) {
  kernel.table.fill(entries, [&] { launch(queue, name, kernel.table.blocks(), kernel); });
}

// A warp folds each block of each tensor. An entry's totals are adjacent.
template <class Rule>
struct NormBlocks {
  static constexpr int kThreads = kListThreads;
  static constexpr int kWarps = kThreads / kWarp;
  static constexpr int kSpan = kWarps * kBlockLength;
  ListNorm norm;
  float* totals = nullptr;
  TensorTable table{0b11, kSpan};

  SAMEBITS_DEVICE void operator()() const {
    const TensorTable::Chunk chunk = table.own_chunk();
    const int warp = thread_in_block() / kWarp;
    const void* x = table.data(chunk.entry, 1);
    const auto length = static_cast<int>(lesser(chunk.count - chunk.first, kSpan));
    const float total = fold_warp<Rule>(fold_lane<Rule>(
        warp * kBlockLength, thread_in_block() % kWarp, length,
        [&](int i) { return load_floating<float>(x, norm.type, chunk.first + i); },
        [&](float lane, int, float value) {
          return norm.order == 2 ? spec::fma(value, value, lane)
                                 : Rule::combine(lane, spec::abs(value));
        }));
    if (thread_in_block() % kWarp == 0) totals[block_in_grid() * kWarps + warp] = total;
  }
};

// A thread block folds each tensor's totals.
template <class Rule>
struct NormResults {
  using Team = BlockTeam<float, kBlockLength, kListThreads>;
  static constexpr int kThreads = Team::kThreads;
  using Shared = typename Team::Shared;
  NormBlocks<Rule> first;

  SAMEBITS_DEVICE void operator()(Shared& shared) const {
    const auto entry = static_cast<int>(block_in_grid());
    const float* totals = first.totals + first.table.first_block(entry) * first.kWarps;
    const float total = Team{shared}.template fold<Rule>(
        static_cast<int>(ceil_div(first.table.count(entry), kSumBlock)),
        [&](int i) { return totals[i]; },
        [](float lane, int, float term) { return Rule::combine(lane, term); });
    if (thread_in_block() != 0) return;
    float norm = first.norm.order == 2 ? spec::sqrt(total) : total;
    // The norm of one element is its magnitude, even where its square leaves the range.
    if (first.table.count(entry) == 1) {
      norm = spec::abs(load_floating<float>(first.table.data(entry, 1), first.norm.type, 0));
    }
    store_floating(first.table.data(entry, 0), first.norm.result_type, 0, norm);
  }
};

template <class Rule>
void fold_norms(const Queue& queue, const ListNorm& norm, std::span<const TensorEntry> entries) {
  NormBlocks<Rule> blocks{norm};
  blocks.table.fill(entries, [&] {
    const Scratch<float> totals(queue.device, blocks.table.blocks() * blocks.kWarps);
    blocks.totals = totals.data;
    launch(queue, "norms of a list", blocks.table.blocks(), blocks);
    launch(queue, "norms of a list", blocks.table.size(), NormResults<Rule>{blocks});
  });
}

}  // namespace

void run_for_all(const Queue& queue, const OptimizerStep& step,
                 std::span<const TensorEntry> entries) {
  constexpr const char* kName = "an optimizer's step";
  if (step.types[0] == Type::float64) {
    return launch_table(queue, kName, OptimizerKernel<double>{step}, entries);
  }
  launch_table(queue, kName, OptimizerKernel<float>{step}, entries);
}

template <class T>
void run(const Queue& queue, const OptimizerArgs<T>& args) {
  OptimizerStep step{args.settings, args.state_count};
  std::ranges::fill(step.types, type_of<T>());
  TensorEntry entry{{args.x, args.gradient}, args.count};
  std::copy_n(args.states, args.state_count, entry.data + 2);
  entry.data[2 + kMaxOptimizerStates] = const_cast<float*>(args.steps);
  run_for_all(queue, step, {&entry, 1});
}

SAMEBITS_REAL_TYPES(SAMEBITS_CUDA_KERNEL, OptimizerArgs)

void run_for_all(const Queue& queue, const Unscaling& unscaling,
                 std::span<const TensorEntry> entries) {
  if (unscaling.type == Type::float64) {
    return launch_table(queue, "unscaling", UnscaleKernel<double>{unscaling}, entries);
  }
  launch_table(queue, "unscaling", UnscaleKernel<float>{unscaling}, entries);
}

void run_for_all(const Queue& queue, const ListNorm& norm, std::span<const TensorEntry> entries) {
  if (norm.order == kInfinity) return fold_norms<Largest<float>>(queue, norm, entries);
  fold_norms<Adding<float>>(queue, norm, entries);
}

}  // namespace samebits::cuda
