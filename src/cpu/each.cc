#include <unordered_map>

#include "cpu/kernels.h"
#include "spec/each_table.h"

namespace samebits::cpu {
namespace {

template <class Body>
void run_body(const Machine& machine, const EachArgs& args) {
  parallel_each(machine.pool, args.count, args.work_each, *static_cast<const Body*>(args.body));
}

}  // namespace

void run(const Machine& machine, const EachArgs& args) {
  using Runner = void (*)(const Machine&, const EachArgs&);
#define X(...) {typeid(__VA_ARGS__), run_body<__VA_ARGS__>},
  static const auto* const runners =
      new std::unordered_map<std::type_index, Runner>{SAMEBITS_EACH_BODIES(X)};
#undef X
  runners->at(args.type)(machine, args);
}

}  // namespace samebits::cpu
