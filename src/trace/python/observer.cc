// samebits._hazards._observer: sees calls to functions that are written in C.
//
// It replaces the pointer in a function's method table. So the function keeps its identity, its
// type and the names bound to it, and a call costs tens of nanoseconds more at most.
#include <Python.h>
#include <frameobject.h>

#include <array>
#include <atomic>
#include <tuple>
#include <utility>

#include "trace/moment.h"
#include "trace/python/forwarder.h"

namespace {

using samebits::trace::Forwarder;
using samebits::trace::Moment;

enum class Mode : std::uint8_t { reading, use, before, after };

struct Hook {
  PyMethodDef* method = nullptr;
  PyCFunction stock = nullptr;
  Mode mode = Mode::reading;
  PyObject* listener = nullptr;  // null while off
  PyObject* detail = nullptr;    // a reading's kind and depth, or the class whose uses count
};

constexpr std::size_t kHooks = 32;
std::array<Hook, kHooks> hooks;
std::atomic<std::uint64_t> clock_time = 1;
thread_local std::uint64_t current_actor = 0;

Moment current_moment() { return {current_actor, clock_time.load(std::memory_order_relaxed)}; }

// Whether this is the actor's first use of the object since the clock moved.
bool is_new_use(PyObject* object) {
  static std::array<std::pair<PyObject*, Moment>, 61> latest;
  const std::pair use{object, current_moment()};
  auto& slot = latest[(reinterpret_cast<std::uintptr_t>(object) + current_actor) % latest.size()];
  return std::exchange(slot, use) != use;
}

// readings[file, line] = (kind, value, function), for the innermost so many frames.
void note_reading(const Hook& hook, PyObject* value) {
  PyFrameObject* frame = PyEval_GetFrame();
  Py_XINCREF(frame);
  for (long depth = PyLong_AsLong(PyTuple_GET_ITEM(hook.detail, 1)); frame != nullptr;) {
    PyCodeObject* code = PyFrame_GetCode(frame);
    PyObject* site = Py_BuildValue("Oi", code->co_filename, PyFrame_GetLineNumber(frame));
    PyObject* reading = PyTuple_Pack(3, PyTuple_GET_ITEM(hook.detail, 0), value, code->co_name);
    if (site == nullptr || reading == nullptr ||
        PyDict_SetItem(hook.listener, site, reading) != 0) {
      PyErr_Clear();
    }
    Py_XDECREF(site);
    Py_XDECREF(reading);
    Py_DECREF(code);
    Py_DECREF(std::exchange(frame, --depth > 0 ? PyFrame_GetBack(frame) : nullptr));
  }
}

// Returns false if the listener raised.
bool tell(const Hook& hook, PyObject* self, PyObject* value) {
  PyObject* result = PyObject_CallFunctionObjArgs(hook.listener, self, value, nullptr);
  Py_XDECREF(result);
  return result != nullptr;
}

template <class... Arguments>
PyObject* first_argument(Arguments... arguments) {
  using Fast = std::tuple<PyObject* const*, Py_ssize_t, PyObject*>;
  if constexpr (std::is_same_v<std::tuple<Arguments...>, Fast>) {
    const auto [values, count, names] = Fast(arguments...);
    if (count > 0) return values[0];
  }
  return Py_None;
}

template <class... Arguments>
PyObject* observe_call(const Hook& hook, PyObject* self, Arguments... arguments) {
  const auto stock = reinterpret_cast<PyObject* (*)(PyObject*, Arguments...)>(hook.stock);
  if (hook.mode == Mode::use && Forwarder::is_drawing()) return stock(self, arguments...);
  const auto is = [&](Mode mode) {
    return hook.mode == mode && hook.listener != nullptr &&
           PyInterpreterState_Get() == PyInterpreterState_Main();
  };
  if (is(Mode::use) && PyObject_TypeCheck(self, reinterpret_cast<PyTypeObject*>(hook.detail)) &&
      is_new_use(self) && !tell(hook, self, nullptr)) {
    return nullptr;
  }
  if (is(Mode::before) && !tell(hook, self, first_argument(arguments...))) return nullptr;
  PyObject* result = stock(self, arguments...);
  if (result == nullptr) return nullptr;
  if (is(Mode::reading)) note_reading(hook, result);
  if (is(Mode::after) && !tell(hook, self, result)) Py_CLEAR(result);
  return result;
}

// A method table holds no closure, so each hook needs a function of its own.
template <class... Arguments>
PyCFunction trampoline(std::size_t hook) {
  return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    using Function = PyObject* (*)(PyObject*, Arguments...);
    const Function all[] = {[](PyObject* self, Arguments... arguments) {
      return observe_call(hooks[Index], self, arguments...);
    }...};
    return reinterpret_cast<PyCFunction>(all[hook]);
  }
  (std::make_index_sequence<kHooks>());
}

PyCFunction trampoline_for(int flags, std::size_t hook) {
  using Values = PyObject* const*;
  switch (flags & (METH_METHOD | METH_FASTCALL | METH_KEYWORDS)) {
    case 0: return trampoline<PyObject*>(hook);
    case METH_KEYWORDS: return trampoline<PyObject*, PyObject*>(hook);
    case METH_FASTCALL: return trampoline<Values, Py_ssize_t>(hook);
    case METH_FASTCALL | METH_KEYWORDS: return trampoline<Values, Py_ssize_t, PyObject*>(hook);
    default: return trampoline<PyTypeObject*, Values, Py_ssize_t, PyObject*>(hook);
  }
}

PyMethodDef* method_of(PyObject* function) {
  if (PyCFunction_Check(function)) return reinterpret_cast<PyCFunctionObject*>(function)->m_ml;
  if (!Py_IS_TYPE(function, &PyMethodDescr_Type)) return nullptr;
  return reinterpret_cast<PyMethodDescrObject*>(function)->d_method;
}

PyObject* observe(PyObject* /*module*/, PyObject* arguments) {
  PyObject* function = nullptr;
  PyObject* listener = nullptr;
  PyObject* detail = nullptr;
  unsigned char mode = 0;
  if (PyArg_ParseTuple(arguments, "ObOO", &function, &mode, &listener, &detail) == 0)
    return nullptr;
  PyMethodDef* method = method_of(function);
  if (method == nullptr) Py_RETURN_NONE;  // a test's mock, or a library's stand-in
  // A hook stays with its method, since a call may be under way while it is switched off.
  for (Hook& hook : hooks) {
    if (hook.method != nullptr && hook.method != method) continue;
    if (hook.method == nullptr) hook = {method, method->ml_meth};
    hook.mode = static_cast<Mode>(mode);
    Py_XSETREF(hook.listener, Py_NewRef(listener));
    Py_XSETREF(hook.detail, Py_NewRef(detail));
    method->ml_meth = trampoline_for(method->ml_flags, &hook - hooks.data());
    Py_RETURN_NONE;
  }
  return PyErr_Format(PyExc_RuntimeError, "observe: there is no hook left for %R", function);
}

PyObject* stop_observing(PyObject* /*module*/, PyObject* /*none*/) {
  for (Hook& hook : hooks) {
    if (hook.method != nullptr) hook.method->ml_meth = hook.stock;
    Py_CLEAR(hook.listener);
  }
  Py_RETURN_NONE;
}

PyObject* now(PyObject* /*module*/, PyObject* /*none*/) {
  return PyLong_FromUnsignedLongLong(clock_time);
}

PyObject* tick(PyObject* /*module*/, PyObject* /*none*/) {
  Forwarder::forget_generators();
  return PyLong_FromUnsignedLongLong(++clock_time);
}

PyObject* set_actor(PyObject* /*module*/, PyObject* number) {
  Forwarder::forget_generators();
  current_actor = PyLong_AsUnsignedLongLong(number);
  return PyErr_Occurred() != nullptr ? nullptr : Py_NewRef(Py_None);
}

PyObject* moment_source(PyObject* /*module*/, PyObject* /*none*/) {
  return PyCapsule_New(reinterpret_cast<void*>(current_moment), nullptr, nullptr);
}

PyObject* forget_generators(PyObject* /*module*/, PyObject* /*none*/) {
  Forwarder::forget_generators();
  Py_RETURN_NONE;
}

PyObject* remember_generator(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  const long library = count == 2 ? PyLong_AsLong(arguments[0]) : -1;
  if (library < 0 || library >= Forwarder::kLibraries)
    return PyErr_Format(PyExc_ValueError, "no such library");
  Forwarder::remember(static_cast<int>(library), arguments[1]);
  Py_RETURN_NONE;
}

// The CPU's level in the x86-64 psABI, as far as it matters here: 3 has AVX2, and 4 AVX-512.
PyObject* cpu_level(PyObject* /*module*/, PyObject* /*none*/) {
  long level = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    level = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") ? 4 : 3;
  }
#endif
  return PyLong_FromLong(level);
}

PyMethodDef observer_methods[] = {
    {"forget_generators", forget_generators, METH_NOARGS, nullptr},
    {"remember_generator", reinterpret_cast<PyCFunction>(remember_generator), METH_FASTCALL,
     nullptr},
    {"cpu_level", cpu_level, METH_NOARGS, nullptr},
    {"observe", observe, METH_VARARGS, nullptr},
    {"stop_observing", stop_observing, METH_NOARGS, nullptr},
    {"now", now, METH_NOARGS, nullptr},
    {"tick", tick, METH_NOARGS, nullptr},
    {"set_actor", set_actor, METH_O, nullptr},
    {"moment_source", moment_source, METH_NOARGS, nullptr},
    {}};
PyModuleDef observer_module = {PyModuleDef_HEAD_INIT, "_observer", nullptr, 0, observer_methods};

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python chooses this name
PyMODINIT_FUNC PyInit__observer() {
  PyObject* module = PyModule_Create(&observer_module);
  if (module != nullptr && PyModule_AddObject(module, "Forwarder", Forwarder::make_type()) != 0)
    Py_CLEAR(module);
  return module;
}
