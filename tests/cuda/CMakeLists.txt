# The backend's own sources, compiled as C++ against the stand-ins in emulation/.
file(GLOB kernel_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/cuda/*.cu")
file(GLOB emulation_sources CONFIGURE_DEPENDS emulation/*.cc)
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)
add_library(emulated_gpu OBJECT EXCLUDE_FROM_ALL ${kernel_sources} ${emulation_sources})
samebits_compile_together(emulated_gpu kernels ${kernel_sources})
target_include_directories(emulated_gpu PUBLIC emulation "${PROJECT_SOURCE_DIR}/src")
# Control-flow protection would take a switch between fibers for an attack.
target_compile_options(emulated_gpu PRIVATE $<$<CONFIG:Release>:-O1> -fno-strict-aliasing
                                            -fcf-protection=none -Wno-unknown-pragmas)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  file(STRINGS /proc/cpuinfo has_fma REGEX "^flags.* fma " LIMIT_COUNT 1)
  if(has_fma)
    target_compile_options(emulated_gpu PRIVATE -mfma)
  endif()
endif()

add_library(gpu_cases STATIC EXCLUDE_FROM_ALL check_cases.cc gpu_cases.cc)
target_compile_options(gpu_cases PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(gpu_cases PUBLIC kernel_cases)

add_executable(emulated_cases EXCLUDE_FROM_ALL emulated_rig.cc)
target_link_libraries(emulated_cases PRIVATE gpu_cases emulated_gpu)

if(SAMEBITS_TESTS AND NOT CMAKE_CROSSCOMPILING)
  set_target_properties(emulated_cases PROPERTIES EXCLUDE_FROM_ALL OFF)
  add_test(NAME emulated_gpu COMMAND emulated_cases $<$<CONFIG:Sanitize>:--quick>
           COMMAND_EXPAND_LISTS)
endif()

if(SAMEBITS_MOCK_TORCH)
  add_subdirectory(mock)
endif()

if(SAMEBITS_NVCC)
  add_executable(real_cases EXCLUDE_FROM_ALL)
  samebits_add_cuda_sources(real_cases real_rig.cu)
  target_link_libraries(real_cases PRIVATE gpu_cases samebits_cuda)
endif()
