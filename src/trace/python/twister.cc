// samebits._random._twister. It is called for each sample, so it spares itself pybind11's overhead.
#include "trace/twister.h"

#include <Python.h>

namespace {

PyObject* fill(PyObject* /*module*/, PyObject* arguments) {
  Py_buffer words;
  unsigned long long key = 0;
  if (PyArg_ParseTuple(arguments, "w*K", &words, &key) == 0) return nullptr;
  const bool fits = words.len == samebits::trace::kTwisterWords * sizeof(std::uint32_t);
  if (fits) samebits::trace::fill_twister(words.buf, key);
  PyBuffer_Release(&words);
  return fits ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "fill: needs 624 words");
}

PyMethodDef methods[] = {{"fill", fill, METH_VARARGS, nullptr}, {}};
PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_twister", nullptr, 0, methods};

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python chooses this name
PyMODINIT_FUNC PyInit__twister() { return PyModule_Create(&definition); }
