# `run` configures and builds this, for the PyTorch in SAMEBITS_MOCK_TORCH.
include("${PROJECT_SOURCE_DIR}/cmake/samebitsTorch.cmake")
samebits_import_torch("${SAMEBITS_MOCK_TORCH}")
find_package(Python REQUIRED COMPONENTS Interpreter)
set(wheel_headers "${SAMEBITS_MOCK_TORCH}/../nvidia/cu13/include")
if(NOT EXISTS "${wheel_headers}/cuda_runtime_api.h")
  message(FATAL_ERROR "The mock needs PyTorch's wheel for CUDA 13, and ${SAMEBITS_MOCK_TORCH} is not")
endif()
# The wheel lacks these headers. nvidia-cuda-crt has them, as does a toolkit.
find_path(SAMEBITS_CRT_INCLUDE crt/host_defines.h REQUIRED
          HINTS "${wheel_headers}" /usr/local/cuda/include)

set(CMAKE_CXX_VISIBILITY_PRESET default)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

add_custom_command(OUTPUT stubs.cc DEPENDS stubs.py VERBATIM
                   COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/stubs.py"
                           "${SAMEBITS_MOCK_TORCH}" stubs.cc)
add_library(cudart SHARED device_memory.cc gpu.cc launches.cc runtime_api.cc stubs.cc)
set_target_properties(cudart PROPERTIES SUFFIX .so.13)
target_include_directories(cudart SYSTEM PRIVATE "${wheel_headers}" "${SAMEBITS_CRT_INCLUDE}")
target_compile_options(cudart PRIVATE -O1)
target_link_options(cudart PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/versions.map")
target_link_libraries(cudart PRIVATE ${CMAKE_DL_LIBS})
# PyTorch opens the driver by its name.
file(MAKE_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
file(CREATE_LINK libcudart.so.13 "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libcuda.so.1" SYMBOLIC)

add_library(cpu_doubles MODULE cpu_doubles.cc)
target_compile_definitions(cpu_doubles PRIVATE AT_PER_OPERATOR_HEADERS)
target_compile_options(cpu_doubles PRIVATE -O0)
target_link_libraries(cpu_doubles PRIVATE cudart samebits::torch)

# samebits finds this before the real backend.
add_library(emulated_backend MODULE $<TARGET_OBJECTS:emulated_gpu>)
set_target_properties(emulated_backend PROPERTIES OUTPUT_NAME samebits_cuda)
target_link_libraries(emulated_backend PRIVATE cudart)

add_custom_target(cuda_mock DEPENDS cudart cpu_doubles emulated_backend)
