// Runs a body from spec/for_each_table.h once for each output, on all threads. It serves the ops
// that have no tuned kernel.
#include <unordered_map>

#include "cpu/kernels.h"
#include "spec/for_each_table.h"

namespace samebits::cpu {
namespace {

// The same loop, but where `fma` is one instruction and not a call.
template <class Body>
#ifdef __x86_64__
__attribute__((target("avx2,fma")))
#endif
void run_range_with_fma(const Body& body, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) body(i);
}

template <class Body>
void run_body(const Machine& machine, const ForEachArgs& args) {
  const Body& body = *static_cast<const Body*>(args.body);
  if (machine.simd == nullptr) return parallel_each(machine.pool, args.count, args.work_each, body);
  parallel_ranges(machine.pool, args.count, args.work_each,
                  [&](int64_t begin, int64_t end) { run_range_with_fma(body, begin, end); });
}

}  // namespace

void run(const Machine& machine, const ForEachArgs& args) {
  using Runner = void (*)(const Machine&, const ForEachArgs&);
#define X(...) {typeid(__VA_ARGS__), run_body<__VA_ARGS__>},
  static const auto* const runners =
      new std::unordered_map<std::type_index, Runner>{SAMEBITS_FOR_EACH_BODIES(X)};
#undef X
  runners->at(args.type)(machine, args);
}

}  // namespace samebits::cpu
