// samebits._torch._native. The Python package is its only caller, and _native.pyi describes it.
#include <torch/csrc/Exceptions.h>

#include "samebits/samebits.h"
#include "torch/dispatch/coverage.h"
#include "torch/dispatch/registration.h"
#include "torch/gpu/generators.h"
#include "torch/gpu/graphs.h"
#include "torch/gpu/runtime.h"
#include "torch/python/python_calls.h"
#include "torch/session/random_stream.h"
#include "torch/session/summary.h"
#include "torch/session/verdict.h"
#include "torch/session/weights.h"
#include "torch/support/tensors.h"

namespace samebits::bridge {
namespace {

namespace py = pybind11;

// Never released: ops may run while Python shuts down.
PyObject* python_locator = nullptr;
PyObject* python_stream_finder = nullptr;

std::optional<at::Generator> find_stream_in_python() {
  if (!can_call_python()) return std::nullopt;
  const py::gil_scoped_acquire lock;
  return py::handle(python_stream_finder)().cast<at::Generator>();
}

std::string locate_in_python() {
  if (!can_call_python()) return "";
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

void define_streams(py::module_& module) {
  py::class_<RandomStream, std::shared_ptr<RandomStream>>(module, "RandomStream")
      .def(py::init<std::uint64_t>())
      .def("generator", &RandomStream::generator)
      .def("become", &RandomStream::become)
      .def("enter", [](RandomStream& self, py::handle owner) { self.enter(owner.ptr()); })
      .def("exit", &RandomStream::exit);
  module.def("travelling_stream", []() -> py::object {
    auto* owner = static_cast<PyObject*>(RandomStream::current_owner());
    return py::reinterpret_borrow<py::object>(owner == nullptr ? Py_None : owner);
  });
  module.def("restart_default_stream", restart_default_stream);
  module.def("set_stream_finder", [](py::object finder) {
    python_stream_finder = finder.release().ptr();
    set_stream_finder(find_stream_in_python);
  });
  module.def("bytes_of", [](const at::Tensor& contiguous) {
    return py::bytes(static_cast<const char*>(contiguous.const_data_ptr()), contiguous.nbytes());
  });
  // Python refuses to change a class that is written in C.
  module.def("set_method", [](const py::type& type, const py::str& name, const py::object& method) {
    auto* raw = reinterpret_cast<PyTypeObject*>(type.ptr());
    py::handle(raw->tp_dict)[name] = method;
    PyType_Modified(raw);
  });
}

// An op that holds the lock on the GPUs' generators may need Python's, so these give that up.
void define_gpu_generators(py::module_& module) {
  const py::call_guard<py::gil_scoped_release> unlocked;
  const auto gpu = [](int index) {
    return c10::Device(c10::kCUDA, static_cast<c10::DeviceIndex>(index));
  };
  module.def("set_separate_seeds", set_separate_seeds, unlocked);
  module.def("set_offsets_are_sharded", set_offsets_are_sharded, unlocked);
  module.def(
      "callers_gpu_generator", [=](int index) { return callers_gpu_generator(gpu(index)); },
      unlocked);
  module.def(
      "note_stream_read", [] { note_stream_event(StreamEvent::read); }, unlocked);
  module.def(
      "note_stream_restored", [] { note_stream_event(StreamEvent::restored); }, unlocked);
  module.def(
      "note_stream_seeded", [] { note_stream_event(StreamEvent::seeded); }, unlocked);
  py::class_<GraphDraws>(module, "GraphDraws")
      .def(py::init([=](int index) {
        const py::gil_scoped_release released;
        return std::make_unique<GraphDraws>(gpu(index));
      }))
      .def("end_capture", &GraphDraws::end_capture)
      .def("draw_for_replay",
           torch::wrap_pybind_function_no_gil([](GraphDraws& self) { self.draw_for_replay(); }));
}

void define(py::module_& module) {
  define_streams(module);
  define_gpu_generators(module);
  define_distributed(module);
  define_watching(module);
  define_optimizers(module);
  define_threads(module);
  module.def(
      "enable",
      [](std::uint64_t seed, std::string_view level, bool strict, int numerics) {
        enable({seed, level_named(level), strict, numerics});
      },
      py::arg("seed"), py::arg("level"), py::arg("strict"), py::arg("numerics") = 1);
  module.def("disable", disable);
  module.def("status", status_fields);
  module.def("fingerprint", fingerprint);
  module.def("available_isas", isa_names);
  module.def("gpu_obstacle", [](const std::string& device) { return open_gpu(device).obstacle; });
  module.def("review_op", review_op);
  module.def("share_verdict", [](int descriptor) { verdict().share(descriptor); });
  module.def("set_locator", [](py::object locator) {
    python_locator = locator.release().ptr();
    verdict().set_locator(locate_in_python);
  });
  module.def("coverage", coverage);
  module.def(
      "lower_verdict",
      [](std::string what, std::string reason, std::string_view level, std::string location) {
        const py::gil_scoped_release unlocked;  // telling the other ranks may wait
        verdict().lower(
            {level_named(level), std::move(what), std::move(reason), std::move(location)});
      },
      py::arg("what"), py::arg("reason"), py::arg("level") = "unverified",
      py::arg("location") = "");
  const auto report = [](std::string_view level, std::string what, std::string reason,
                         std::string location) {
    Finding finding{level_named(level), std::move(what), std::move(reason), std::move(location)};
    try {
      if (verdict().refuses(finding.level)) refuse(finding);
    } catch (const c10::Error& error) {
      throw std::runtime_error(error.what_without_backtrace());
    }
    const py::gil_scoped_release unlocked;
    verdict().lower(std::move(finding));
  };
  module.def("report", report, py::arg("level"), py::arg("what"), py::arg("reason"),
             py::arg("location") = "");
  module.def("vouch", [](std::string op, std::string_view level) {
    verdict().vouch(std::move(op), level_named(level));
  });
  module.def("warning", [](std::string what, std::string reason, std::string location) {
    return warning({Level::portable, std::move(what), std::move(reason), std::move(location)});
  });
  module.def("summary",
             [](std::uint64_t seed, const std::string& seed_origin, const std::string& weights) {
               Status now = status();
               now.seed = seed;
               return summary(now, seed_origin, weights);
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
