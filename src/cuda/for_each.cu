// Runs a body from spec/for_each_table.h with one thread for each output. It serves the ops that
// have no tuned kernel.
#include <unordered_map>

#include "cuda/kernels.h"
#include "spec/for_each_table.h"

namespace samebits::cuda {
namespace {

template <class Body>
void launch_body(const Queue& queue, const ForEachArgs& args) {
  launch_each(queue, "a simple kernel", args.count, *static_cast<const Body*>(args.body));
}

}  // namespace

void run(const Queue& queue, const ForEachArgs& args) {
  using Launcher = void (*)(const Queue&, const ForEachArgs&);
#define X(...) {typeid(__VA_ARGS__), launch_body<__VA_ARGS__>},
  static const auto* const launchers =
      new std::unordered_map<std::type_index, Launcher>{SAMEBITS_FOR_EACH_BODIES(X)};
#undef X
  launchers->at(args.type)(queue, args);
}

}  // namespace samebits::cuda
