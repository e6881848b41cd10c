// Bindings for programs whose threads or tasks share tensors, generators or a graph.
#include "torch/dispatch/shared_writes.h"
#include "torch/python/python_calls.h"
#include "torch/session/graph_order.h"

namespace samebits::bridge {
namespace {

namespace py = pybind11;

// Never released: ops may run while Python shuts down.
PyObject* python_write_listener = nullptr;

const char* name_of(Write write) {
  switch (write) {
    case Write::update: return "update";
    case Write::replacement: return "replacement";
    case Write::scattered_sum: return "scattered_sum";
    case Write::draw: return "draw";
    default: return "streamless_draw";
  }
}

void tell_python_of_write(Write write, trace::Moment earlier) {
  if (!can_call_python()) return;
  const py::gil_scoped_acquire lock;
  const py::handle listener = python_write_listener;
  listener(name_of(write), earlier.actor, earlier.time);
}

}  // namespace

void define_threads(py::module_& module) {
  module.def("watch_shared_writes", [](const py::capsule& moments, py::object listener) {
    python_write_listener = listener.release().ptr();
    watch_shared_writes(reinterpret_cast<trace::MomentSource>(moments.get_pointer()),
                        tell_python_of_write);
  });
  module.def("ignore_shared_writes", [] { watch_shared_writes(nullptr, nullptr); });
  module.def("begin_work_item", begin_work_item);
  module.def("end_work_item", end_work_item);
  module.def("has_work_items", has_work_items);
  module.def("count_work_items", count_work_items);
  module.def("order_work_items", order_work_items);
}

}  // namespace samebits::bridge
