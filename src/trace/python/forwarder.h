// The methods of `random`'s and NumPy's global generators, which draw from the caller's stream.
//
// Python finds the stream's generator for a thread's first draw, and tells the detectors of it.
// Later draws go straight to that generator, until a stream changes or the detectors' clock moves.
#pragma once

#include <Python.h>
#include <structmember.h>

#include <algorithm>
#include <atomic>
#include <utility>

namespace samebits::trace {

class Forwarder {
 public:
  // Whether this thread is inside a draw that the detectors have no need to see.
  static bool is_drawing() { return thread_.is_drawing; }

  static void forget_generators() { version_.fetch_add(1, std::memory_order_relaxed); }

  // The generator must live until the next `forget_generators`.
  static void remember(int library, PyObject* generator) {
    thread_.choices[library] = {generator, version_.load(std::memory_order_relaxed)};
  }

  // Python calls the type with a library's number, the generator's own method, and the slow form.
  static PyObject* make_type() {
    static PyMemberDef members[] = {
        {"__dictoffset__", T_PYSSIZET, offsetof(Forwarder, dict_), READONLY, nullptr},
        {"__vectorcalloffset__", T_PYSSIZET, offsetof(Forwarder, call_), READONLY, nullptr},
        {}};
    static PyGetSetDef properties[] = {{"__dict__", PyObject_GenericGetDict, nullptr}, {}};
    static PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(create)},
                                  {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                                  {Py_tp_descr_get, reinterpret_cast<void*>(bind)},
                                  {Py_tp_members, members},
                                  {Py_tp_getset, properties},
                                  {}};
    static PyType_Spec spec = {"samebits.Forwarder", sizeof(Forwarder), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL, slots};
    return PyType_FromSpec(&spec);
  }

  static constexpr int kLibraries = 2;

 private:
  static constexpr Py_ssize_t kMostArguments = 8;

  struct Choice {
    PyObject* generator;
    std::uint64_t version;
  };
  struct Thread {
    Choice choices[kLibraries];
    bool is_drawing;
  };

  // Forwarders last as long as the process, so they never release what they hold.
  static PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) {
    int library = 0;
    PyObject* method = nullptr;
    PyObject* slow = nullptr;
    if (PyArg_ParseTuple(arguments, "iOO", &library, &method, &slow) == 0) return nullptr;
    if (library < 0 || library >= kLibraries)
      return PyErr_Format(PyExc_ValueError, "no such library");
    auto* self = reinterpret_cast<Forwarder*>(type->tp_alloc(type, 0));
    if (self == nullptr) return nullptr;
    self->call_ = call;
    self->library_ = library;
    self->method_ = Py_NewRef(method);
    self->slow_ = Py_NewRef(slow);
    if (Py_IS_TYPE(method, &PyMethodDescr_Type)) {
      PyMethodDef* definition = reinterpret_cast<PyMethodDescrObject*>(method)->d_method;
      if (definition->ml_flags == METH_NOARGS) self->without_arguments_ = definition;
    }
    return &self->ob_base;
  }

  static PyObject* bind(PyObject* self, PyObject* instance, PyObject* /*type*/) {
    return instance == nullptr ? Py_NewRef(self) : PyMethod_New(self, instance);
  }

  static PyObject* call(PyObject* callable, PyObject* const* arguments, std::size_t flags,
                        PyObject* keywords) {
    const auto* self = reinterpret_cast<Forwarder*>(callable);
    Thread& thread = thread_;
    const Choice& choice = thread.choices[self->library_];
    const Py_ssize_t positional = PyVectorcall_NARGS(flags);
    const Py_ssize_t count = positional + (keywords == nullptr ? 0 : PyTuple_GET_SIZE(keywords));
    if (choice.version != version_.load(std::memory_order_relaxed) || positional == 0 ||
        count > kMostArguments) {
      return PyObject_Vectorcall(self->slow_, arguments, flags, keywords);
    }
    PyObject* generator = Py_NewRef(choice.generator);
    const bool was_drawing = std::exchange(thread.is_drawing, true);
    PyObject* result = nullptr;
    if (count == 1 && self->without_arguments_ != nullptr) {
      result = self->without_arguments_->ml_meth(generator, nullptr);
    } else {
      PyObject* forwarded[kMostArguments] = {generator};
      std::copy(arguments + 1, arguments + count, forwarded + 1);
      result = PyObject_Vectorcall(self->method_, forwarded, positional, keywords);
    }
    thread.is_drawing = was_drawing;
    Py_DECREF(generator);
    return result;
  }

  static inline std::atomic<std::uint64_t> version_ = 1;
  static inline thread_local Thread thread_ = {};

  PyObject ob_base;
  [[maybe_unused]] PyObject* dict_;
  vectorcallfunc call_;
  int library_;
  PyObject* method_;
  PyObject* slow_;
  PyMethodDef* without_arguments_;
};

}  // namespace samebits::trace
