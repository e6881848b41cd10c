// samebits._tools._trace: reads and compares recordings, without loading PyTorch.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "trace/compare.h"

namespace samebits::trace {
namespace {

namespace py = pybind11;
using namespace py::literals;

// A file may hold any bytes.
py::object text(const std::string& bytes) {
  return py::bytes(bytes).attr("decode")("utf-8", "replace");
}

template <class Range, class Convert>
py::list list_of(const Range& range, Convert convert) {
  py::list list;
  for (const auto& element : range) list.append(convert(element));
  return list;
}

py::object to_python(const std::optional<Sighting>& op) {
  if (!op.has_value()) return py::none();
  const auto tensor = [](const Sighting::Tensor& value) {
    return py::dict("shape"_a = text(value.shape), "digest"_a = to_hex(value.digest));
  };
  return py::dict("op"_a = text(op->op), "module"_a = text(op->module), "line"_a = text(op->line),
                  "step"_a = op->step + 1, "backward"_a = op->has(Op::kBackward),
                  "inputs"_a = list_of(op->inputs, tensor),
                  "outputs"_a = list_of(op->outputs, tensor));
}

py::object to_python(const std::optional<Cause>& cause) {
  if (!cause.has_value()) return py::none();
  return py::dict("kind"_a = cause->kind, "what"_a = text(cause->what),
                  "line"_a = text(cause->line), "fix"_a = cause->fix,
                  "first"_a = to_python(cause->first), "second"_a = to_python(cause->second));
}

py::dict to_python(const Survey& survey) {
  py::dict settings;
  for (const auto& [name, value] : survey.settings) settings[text(name)] = text(value);
  const auto note = [](const Survey::Remark& remark) {
    return py::dict("kind"_a = text(remark.kind), "line"_a = text(remark.line),
                    "subject"_a = text(remark.subject));
  };
  const auto time = [](const Survey::Time& entry) {
    return py::dict("module"_a = text(entry.module), "op"_a = text(entry.op),
                    "calls"_a = entry.calls, "nanoseconds"_a = entry.nanoseconds);
  };
  return py::dict("settings"_a = settings, "ops"_a = survey.ops, "cut_short"_a = survey.cut_short,
                  "steps"_a = list_of(survey.fingerprints, to_hex),
                  "notes"_a = list_of(survey.notes, note), "times"_a = list_of(survey.times, time));
}

template <class Work>
auto unlocked(Work work) {
  const py::gil_scoped_release released;
  return work();
}

void define(py::module_& module) {
  static const py::handle unreadable = py::exception<Unreadable>(module, "Unreadable").release();
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const Unreadable& error) {
      PyErr_SetObject(unreadable.ptr(), text(error.what()).ptr());
    }
  });
  module.def("survey",
             [](const Chain& chain) { return to_python(unlocked([&] { return survey(chain); })); });
  module.def("compare", [](const Chain& first, const Chain& second) {
    const Comparison result = unlocked([&] { return compare(first, second); });
    return py::dict(
        "status"_a = static_cast<int>(result.outcome), "cause"_a = to_python(result.cause),
        "remarks"_a = list_of(result.remarks, text), "equal_steps"_a = result.equal_steps,
        "runs"_a = list_of(result.surveys, [](const Survey& run) { return to_python(run); }));
  });
}

}  // namespace
}  // namespace samebits::trace

PYBIND11_MODULE(_trace, module) { samebits::trace::define(module); }
