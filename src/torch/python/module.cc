// samebits._torch._native. The Python package is its only caller, and _native.pyi describes it.
#include <torch/csrc/utils/pybind.h>

#include "samebits/samebits.h"
#include "torch/hook/registry.h"
#include "torch/summary.h"
#include "torch/verdict.h"
#include "torch/weights.h"

namespace samebits::bridge {
namespace {

namespace py = pybind11;

PyObject* python_locator = nullptr;  // never released: ops may run while Python shuts down

std::string locate_in_python() {
  // A thread that Python does not know has no line, and waiting for the lock there could deadlock.
  if (Py_IsInitialized() == 0 || PyGILState_GetThisThreadState() == nullptr) return "";
  const py::gil_scoped_acquire lock;
  return py::handle(python_locator)().cast<std::string>();
}

Level level_named(std::string_view name) {
  for (const Level level : {Level::portable, Level::machine}) {
    if (name == to_string(level)) return level;
  }
  return Level::unverified;
}

py::dict status_fields() {
  using py::literals::operator""_a;
  const Status now = status();
  py::list findings;
  for (const Finding& finding : now.findings) {
    findings.append(
        py::make_tuple(to_string(finding.level), finding.op, finding.reason, finding.location));
  }
  return py::dict("enabled"_a = now.enabled, "level"_a = to_string(now.level),
                  "strict"_a = now.strict, "verdict"_a = to_string(now.verdict),
                  "seed"_a = now.seed, "numerics"_a = now.numerics, "isa"_a = now.isa,
                  "findings"_a = findings);
}

struct DisabledScope {
  std::optional<Disabled> scope;
};

void define(py::module_& module) {
  module.def("enable", [](std::uint64_t seed, std::string_view level, bool strict) {
    enable({seed, level_named(level), strict});
  });
  module.def("disable", disable);
  module.def("status", status_fields);
  module.def("fingerprint", fingerprint);
  module.def("review_op", review_op);
  module.def("share_verdict", [](int descriptor) { verdict().share(descriptor); });
  module.def("set_locator", [](py::object locator) {
    python_locator = locator.release().ptr();
    verdict().set_locator(locate_in_python);
  });
  module.def("lower_verdict", [](std::string what, std::string reason) {
    verdict().lower({Level::unverified, std::move(what), std::move(reason)});
  });
  module.def("summary", [](const std::string& seed_origin, const std::string& weights) {
    return summary(status(), seed_origin, weights);
  });
  py::class_<DisabledScope>(module, "DisabledScope")
      .def(py::init())
      .def("__enter__", [](DisabledScope& self) { self.scope.emplace(); })
      .def("__exit__", [](DisabledScope& self, const py::args&) { self.scope.reset(); });
  // Reading a weight may take Python's lock, so neither may hold it while waiting for the mutex.
  py::class_<TrainedWeights>(module, "TrainedWeights")
      .def(py::init())
      .def("update", &TrainedWeights::update, py::call_guard<py::gil_scoped_release>())
      .def("fingerprint", &TrainedWeights::fingerprint, py::call_guard<py::gil_scoped_release>());
}

}  // namespace
}  // namespace samebits::bridge

PYBIND11_MODULE(_native, module) { samebits::bridge::define(module); }
