// What the files of the Python module share.
#pragma once

#include <torch/csrc/utils/pybind.h>

namespace samebits::bridge {

// On a thread that Python does not know, waiting for its lock could deadlock.
inline bool can_call_python() {
  return Py_IsInitialized() != 0 && PyGILState_GetThisThreadState() != nullptr;
}

void define_distributed(pybind11::module_& module);
void define_optimizers(pybind11::module_& module);
void define_threads(pybind11::module_& module);
void define_watching(pybind11::module_& module);

}  // namespace samebits::bridge
