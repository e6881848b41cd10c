// A LibTorch program that defines ops after `enable`, and prints what each first call reports.
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/ones.h>
#include <c10/core/InferenceMode.h>
#include <samebits/samebits.h>
#include <torch/library.h>

#include <iostream>

namespace {

using c10::DispatchKey;

at::Tensor same(const at::Tensor& x) { return x; }

void call(const std::string& name, torch::jit::Stack stack) {
  const std::size_t before = samebits::status().findings.size();
  c10::Dispatcher::singleton().findSchemaOrThrow(("late::" + name).c_str(), "").callBoxed(stack);
  const std::vector<samebits::Finding> findings = samebits::status().findings;
  std::cout << (findings.size() > before ? findings.back().op : "nothing") << '\n';
}

}  // namespace

int main() try {
  samebits::enable({});
  const at::Tensor x = at::ones({2});
  torch::Library library(torch::Library::DEF, "late", std::nullopt, __FILE__, __LINE__);

  library.def("cpu(Tensor x) -> Tensor").impl("cpu", DispatchKey::CPU, same);
  call("cpu", {x});

  library.def("composite", same);
  call("composite", {x});

  library.def("inference", same);
  {
    const c10::InferenceMode mode;
    call("inference", {x});
  }

  library.def("composite_later(Tensor x) -> Tensor");
  at::ones({2});
  library.impl("composite_later", same);
  call("composite_later", {x});

  library.def("fallthrough(Tensor x) -> Tensor").impl("fallthrough", DispatchKey::CPU, same);
  library.impl("fallthrough", DispatchKey::Autograd, torch::CppFunction::makeFallthrough());
  call("fallthrough", {x});

  library.def("autograd(Tensor x) -> Tensor").impl("autograd", DispatchKey::CPU, same);
  library.impl("autograd", DispatchKey::Autograd, [](const at::Tensor& input) {
    const at::AutoDispatchBelowAutograd below;
    call("autograd", {input});
    return input;
  });
  call("autograd", {x});

  library.def("factory(int size) -> Tensor");
  library.impl("factory", DispatchKey::BackendSelect,
               [](std::int64_t size) { return at::ones({size}); });
  call("factory", {2});

  library.def("query", [] { return true; });
  call("query", {});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
