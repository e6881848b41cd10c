// samebits._libm, which _libm.pyi describes.
#include <Python.h>

#include "libm/replacements.h"

namespace {

PyObject* redirect(PyObject* /*self*/, PyObject* module) {
  // A compiled module's definition lies in the same file as its code.
  const PyModuleDef* definition = PyModule_Check(module) ? PyModule_GetDef(module) : nullptr;
  return PyBool_FromLong(samebits::libm::redirect_calls(definition) ? 1 : 0);
}

PyObject* restore(PyObject* /*self*/, PyObject* /*unused*/) {
  samebits::libm::restore_calls();
  Py_RETURN_NONE;
}

PyMethodDef methods[] = {
    {"redirect", redirect, METH_O, nullptr}, {"restore", restore, METH_NOARGS, nullptr}, {}};
PyModuleDef libm_module = {PyModuleDef_HEAD_INIT, "_libm", nullptr, 0, methods};

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python chooses this name
PyMODINIT_FUNC PyInit__libm() { return PyModule_Create(&libm_module); }
