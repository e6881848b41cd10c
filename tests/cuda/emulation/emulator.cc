#include "emulator.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

#include "cpu/ieee_scope.h"
#include "cuda/launch.h"

namespace samebits::cuda {
Quad<float> shared_memory[std::size_t{48} * 1024 / sizeof(Quad<float>)];
}  // namespace samebits::cuda

namespace samebits::emulation {

unsigned running_thread = 0;
unsigned running_block = 0;

namespace {

constexpr unsigned kWarp = 32;
constexpr unsigned kMostThreads = 1024;
constexpr std::size_t kStackBytes = std::size_t{256} << 10;

[[noreturn]] void fail(const char* what) {
  std::fprintf(stderr, "emulated GPU: %s, in block %u\n", what, running_block);
  std::abort();
}

// swapcontext makes a system call each time, so it only starts a fiber, and the compiler's own
// jumps do the rest. The sanitizer must not take these for a function that never returns.
struct Continuation {
  void* words[5];
};

[[gnu::noinline, gnu::no_sanitize_address]] void jump(Continuation& to) {
  __builtin_longjmp(to.words, 1);
}

[[gnu::noinline, gnu::no_sanitize_address]] void pass_control(Continuation& from,
                                                              Continuation& to) {
  if (__builtin_setjmp(from.words) == 0) jump(to);
}

// Those of a block or of a warp.
struct Meeting {
  std::vector<unsigned> waiting;
  unsigned round = 0;
};

struct Warp : Meeting {
  // A lane may begin the next shuffle before another has read this one.
  std::uint32_t values[2][kWarp];
};

struct Scheduler {
  std::mt19937_64 random;
  const std::function<void()>* body = nullptr;
  unsigned threads = 0;
  unsigned ended = 0;
  std::vector<unsigned> ready;  // the last runs next
  Continuation host;
  Continuation fibers[kMostThreads];
  unsigned started = 0;
  Meeting block;
  bool votes[2];
  Warp warps[kMostThreads / kWarp];
} state;

template <class Iterator>
void scramble(Iterator first, Iterator last) {
  std::shuffle(first, last, state.random);
}

// Gives the turn to the next thread that is ready, or back to the host.
void give_way(Continuation& self) {
  if (state.ready.empty()) return pass_control(self, state.host);
  running_thread = state.ready.back();
  state.ready.pop_back();
  if (&self != &state.fibers[running_thread]) pass_control(self, state.fibers[running_thread]);
}

void fiber_main() {
  Continuation& self = state.fibers[state.started++];
  pass_control(self, state.host);
  for (;;) {
    (*state.body)();
    ++state.ended;
    give_way(self);
  }
}

[[gnu::noinline, gnu::no_sanitize_address]] void start_fiber() {
  void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (stack == MAP_FAILED) fail("there is no memory for a thread");
  static ucontext_t context;
  getcontext(&context);
  // Stacks that all end at one offset in their page would share a few sets of the cache.
  context.uc_stack = {stack, 0, kStackBytes - state.started % 64 * std::size_t{320}};
  makecontext(&context, fiber_main, 0);
  if (__builtin_setjmp(state.host.words) == 0) setcontext(&context);
}

void meet(Meeting& meeting, unsigned members) {
  Continuation& self = state.fibers[running_thread];
  meeting.waiting.push_back(running_thread);
  if (meeting.waiting.size() == members) {
    scramble(meeting.waiting.begin(), meeting.waiting.end());
    state.ready.insert(state.ready.end(), meeting.waiting.begin(), meeting.waiting.end());
    meeting.waiting.clear();
    ++meeting.round;
  }
  give_way(self);
}

void run_block(std::size_t shared_bytes) {
  std::memset(cuda::shared_memory, 0xff, shared_bytes);
  state.ready.resize(state.threads);
  std::iota(state.ready.begin(), state.ready.end(), 0);
  scramble(state.ready.begin(), state.ready.end());
  state.ended = 0;
  give_way(state.host);
  if (state.ended != state.threads) fail("threads wait for others that will never come");
}

}  // namespace

void shuffle_by(std::uint64_t seed) { state.random.seed(seed); }

void run_grid(const Grid& grid, const std::function<void()>& thread) {
  const auto [blocks, threads, shared_bytes] = grid;
  const cpu::IeeeScope scope;
  while (state.started < threads) start_fiber();
  state.body = &thread;
  state.threads = threads;
  char* unused = reinterpret_cast<char*>(cuda::shared_memory) + shared_bytes;
  ASAN_POISON_MEMORY_REGION(unused, sizeof(cuda::shared_memory) - shared_bytes);
  std::vector<unsigned> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  scramble(order.begin(), order.end());
  for (const unsigned block : order) {
    running_block = block;
    run_block(shared_bytes);
  }
  ASAN_UNPOISON_MEMORY_REGION(unused, sizeof(cuda::shared_memory) - shared_bytes);
}

bool barrier(bool vote) {
  bool& all = state.votes[state.block.round % 2];
  all = vote && (state.block.waiting.empty() || all);
  meet(state.block, state.threads);
  return all;
}

std::uint32_t shuffle(unsigned lanes, std::uint32_t value, int mask) {
  if (lanes != 0xffffffff) fail("only whole warps can shuffle");
  const unsigned lane = running_thread % kWarp;
  Warp& warp = state.warps[running_thread / kWarp];
  std::uint32_t* values = warp.values[warp.round % 2];
  values[lane] = value;
  meet(warp, kWarp);
  return values[lane ^ mask];
}

}  // namespace samebits::emulation
