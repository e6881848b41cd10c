// The bindings for ranks and replicas. Whatever may wait for another rank lets Python's lock go.
#include "torch/distributed/background.h"
#include "torch/distributed/group.h"
#include "torch/distributed/rank_journal.h"
#include "torch/distributed/replicas.h"
#include "torch/distributed/teams.h"
#include "torch/python/python_calls.h"

namespace samebits::bridge {

void define_distributed(pybind11::module_& module) {
  namespace py = pybind11;
  using Unlocked = py::call_guard<py::gil_scoped_release>;
  module.def("finish_reductions", finish_background_jobs, Unlocked());
  module.def("set_coalescing", set_coalescing);
  module.def("forget_teams", forget_teams);
  module.def("first_replica", first_replica);
  module.def("share_sizes", share_sizes);
  py::class_<RankJournal, std::shared_ptr<RankJournal>>(module, "RankJournal")
      .def_static("join", &RankJournal::join, Unlocked())
      .def("listen", &RankJournal::listen, Unlocked())
      .def("leave", &RankJournal::leave, Unlocked())
      .def("heard", &RankJournal::heard, Unlocked());
  py::class_<GradientSum>(module, "GradientSum")
      .def(py::init<std::vector<Tensor>, std::int64_t, std::string, int, int>())
      .def("add", &GradientSum::add, Unlocked())
      .def("finish", &GradientSum::finish, Unlocked());
}

}  // namespace samebits::bridge
