# Python modules that do not load PyTorch. The first takes pybind11's headers from it.
samebits_add_python_module(_trace _tools module.cc)
target_include_directories(_trace SYSTEM PRIVATE "${SAMEBITS_TORCH_ROOT}/include")
target_compile_options(_trace PRIVATE -O1)
target_link_libraries(_trace PRIVATE samebits_core)

samebits_add_python_module(_twister _random twister.cc)
target_link_libraries(_twister PRIVATE samebits_core)

samebits_add_python_module(_observer _hazards observer.cc)
# Python's method tables hold every kind of function under one type.
target_compile_options(_observer PRIVATE -O2 -Wno-cast-function-type)
