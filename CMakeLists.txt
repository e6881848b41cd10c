cmake_minimum_required(VERSION 3.25)
project(samebits VERSION 0.1.0 LANGUAGES CXX)

option(SAMEBITS_TORCH "Build the library that hooks into PyTorch" ON)
option(SAMEBITS_PYTHON "Build the Python module" OFF)
option(SAMEBITS_UNITY "Compile files together: faster at first, slower after an edit" ON)
option(SAMEBITS_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_program(SAMEBITS_CCACHE ccache)
if(SAMEBITS_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, builds in pip's temporary folders share their results. Without the
  # sloppiness, ccache keeps nothing that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros ${SAMEBITS_CCACHE})
endif()

# These follow the user's own flags, so that nothing in CXXFLAGS can change a bit.
add_compile_options(-fno-fast-math -ffp-contract=off -fno-math-errno -fno-trapping-math)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-psabi)
# Buffers are left unwritten on purpose, which GCC cannot follow. GCC 12 also misreads std::string,
# and takes the files of a unity build for headers.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized>
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

include(cmake/Requirements.cmake)
include(cmake/Highway.cmake)
include(cmake/Nvcc.cmake)
include(cmake/Unity.cmake)
if(SAMEBITS_PYTHON)
  include(cmake/PythonPackage.cmake)
endif()
if(SAMEBITS_TORCH)
  samebits_find_nvcc()
endif()
# CTest silently leaves out the tests of any folder that is added before this.
enable_testing()
add_subdirectory(src)
add_subdirectory(tests/cpp/support)
add_subdirectory(tests/cuda)

if(SAMEBITS_TESTS)
  add_subdirectory(tests/cpp)
  add_subdirectory(bench/kernels)
endif()
