// The watcher's bindings, and the walk up Python's stack that places each op.
#include "torch/dispatch/registration.h"
#include "torch/python/python_calls.h"
#include "torch/record/watcher.h"

namespace samebits::bridge {
namespace {

namespace py = pybind11;

enum class Owner : std::uint8_t { framework, library, user };

// Only used under Python's lock, and never destroyed.
class Stacks {
 public:
  Stacks(py::object owner_of, py::object describe)
      : owner_of_(std::move(owner_of)), describe_(std::move(describe)) {}

  void find(Place& place) {
    place.side_thread = PyThread_get_thread_ident() != main_thread_ && !place.backward;
    Owner best = Owner::framework;
    auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
    while (frame) {
      auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
      Code& code = code_of(
          py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetCode(raw))));
      if (code.owner > best || code.owner == Owner::user) {
        const Line line = line_of(code, PyFrame_GetLineNumber(raw));
        if (code.owner > best) place.line = line.location;
        best = code.owner;
        place.stack = trace::combine(place.stack, line.text);
      }
      frame = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
    }
  }

 private:
  struct Line {
    const trace::Name* location;
    std::uint64_t text;
  };
  struct Code {
    py::object object;  // keeps its address from being used again
    Owner owner;
    std::unordered_map<int, Line> lines;
  };

  // Python may switch threads in these calls, so nothing is inserted until they return.
  Code& code_of(const py::object& object) {
    if (const auto found = codes_.find(object.ptr()); found != codes_.end()) return found->second;
    const auto owner = static_cast<Owner>(owner_of_(object).cast<int>());
    return codes_.try_emplace(object.ptr(), Code{object, owner, {}}).first->second;
  }

  Line line_of(Code& code, int number) {
    if (const auto found = code.lines.find(number); found != code.lines.end()) return found->second;
    const auto [location, text] =
        describe_(code.object, number).cast<std::pair<std::string, std::string>>();
    return code.lines[number] = {intern(location), trace::digest_bytes(text)};
  }

  py::object owner_of_;
  py::object describe_;
  unsigned long main_thread_ =
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  std::unordered_map<PyObject*, Code> codes_;
};

Stacks* stacks = nullptr;

void find_in_python(Place& place) {
  if (!can_call_python()) {
    place.side_thread = !place.backward;
    return;
  }
  const py::gil_scoped_acquire lock;
  stacks->find(place);
}

// As Python's RuntimeError, without a C++ backtrace in its text.
template <class... Arguments>
auto raising(void (Watcher::*method)(Arguments...)) {
  return [method](Watcher& self, Arguments... arguments) {
    try {
      const py::gil_scoped_release unlocked;
      (self.*method)(arguments...);
    } catch (const c10::Error& error) {
      throw std::runtime_error(error.what_without_backtrace());
    }
  };
}

}  // namespace

void define_watching(py::module_& module) {
  using Unlocked = py::call_guard<py::gil_scoped_release>;
  py::class_<Watcher, std::unique_ptr<Watcher, py::nodelete>>(module, "Watcher")
      .def("data_enters", raising(&Watcher::data_enters))
      .def("step", raising(&Watcher::step))
      .def("note", &Watcher::note, Unlocked())
      .def("finish", &Watcher::finish, Unlocked());
  module.def(
      "start_watcher",
      [](int descriptor, std::string path, trace::Settings settings, bool light, bool timed,
         trace::Chain expected, py::object owner_of, py::object describe) {
        stacks = new Stacks(std::move(owner_of), std::move(describe));
        return &Watcher::start({descriptor, std::move(path), std::move(settings), light, timed,
                                std::move(expected), find_in_python});
      },
      py::return_value_policy::reference);
  module.def("abandon_watcher", Watcher::abandon);
  module.def("hide_ops", Watcher::hide);
  module.def("in_callback", Watcher::in_callback);
  module.def("set_current_module", set_current_module);
  module.def("watch_stock", install_passive_guards);
}

}  // namespace samebits::bridge
