// Bindings for an optimizer's step in one pass.
#include <pybind11/functional.h>
#include <torch/csrc/autograd/python_variable.h>

#include "torch/dispatch/one_pass_step.h"
#include "torch/python/python_calls.h"

namespace samebits::bridge {
namespace {

namespace py = pybind11;

// False for a subclass of Tensor, which may want to see its ops, and for None.
bool unpack_plain(const py::handle& list, std::vector<Tensor>& tensors) {
  for (const py::handle item : list) {
    if (!THPVariable_CheckExact(item.ptr())) return false;
    tensors.push_back(THPVariable_Unpack(item.ptr()));
  }
  return true;
}

bool step_in_one_pass(OnePassStep step, const py::list& lists, const py::dict& options) {
  for (const py::handle list : lists) {
    if (!unpack_plain(list, step.lists.emplace_back())) return false;
  }
  step.settings.rate.constant = options["lr"].cast<double>();
  step.settings.weight_decay = options["weight_decay"].cast<double>();
  step.settings.maximize = py::bool_(options["maximize"]);
  const py::gil_scoped_release unlocked;
  return try_one_pass_step(step);
}

}  // namespace

void define_optimizers(py::module_& module) {
  module.def("adam_in_one_pass", [](const py::list& lists, const py::object& counts,
                                    const py::dict& options,
                                    decltype(OnePassStep::corrections) corrections) {
    const bool is_decoupled = py::bool_(options["decoupled_weight_decay"]);
    OnePassStep step{.settings = {.kind = is_decoupled ? Optimizer::adamw : Optimizer::adam,
                                  .epsilon = options["eps"].cast<double>(),
                                  .beta1 = options["beta1"].cast<double>(),
                                  .beta2 = options["beta2"].cast<double>(),
                                  .amsgrad = py::bool_(options["amsgrad"])},
                     .corrections = std::move(corrections)};
    return unpack_plain(counts, step.counts) && step_in_one_pass(std::move(step), lists, options);
  });
  module.def("sgd_in_one_pass", [](const py::list& lists, const py::dict& options) {
    return step_in_one_pass({.settings = {.kind = Optimizer::sgd,
                                          .momentum = options["momentum"].cast<double>(),
                                          .dampening = options["dampening"].cast<double>(),
                                          .nesterov = py::bool_(options["nesterov"])}},
                            lists, options);
  });
}

}  // namespace samebits::bridge
