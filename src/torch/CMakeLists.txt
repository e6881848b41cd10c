set(SAMEBITS_TORCH_ROOT "" CACHE PATH "The torch package's folder, or LibTorch's")
if(SAMEBITS_PYTHON OR NOT SAMEBITS_TORCH_ROOT)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
endif()
if(NOT SAMEBITS_TORCH_ROOT)
  execute_process(COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/tools/locate_torch.py"
                  OUTPUT_VARIABLE SAMEBITS_TORCH_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
include("${PROJECT_SOURCE_DIR}/cmake/samebitsTorch.cmake")
samebits_import_torch("${SAMEBITS_TORCH_ROOT}")

file(GLOB sources CONFIGURE_DEPENDS api.cc dispatch/*.cc distributed/*.cc gpu/*.cc ops/*.cc
                                    record/*.cc session/*.cc support/*.cc)
add_library(samebits SHARED ${sources})
samebits_compile_together(samebits ${sources})
target_include_directories(samebits PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:include>)
target_compile_features(samebits PUBLIC cxx_std_20)
target_compile_definitions(samebits PRIVATE AT_PER_OPERATOR_HEADERS)
# The time is spent in the core. Here -O1 costs little, and saves a third of the build.
target_compile_options(samebits PRIVATE -O1 -fopenmp)
target_link_options(samebits PRIVATE -fopenmp)
target_link_libraries(samebits PUBLIC samebits::torch PRIVATE samebits_core)
set_target_properties(samebits PROPERTIES INSTALL_RPATH "$ORIGIN:$ORIGIN/../../torch/lib")

install(TARGETS samebits EXPORT samebitsTargets LIBRARY DESTINATION lib)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" DESTINATION include)
install(EXPORT samebitsTargets NAMESPACE samebits:: DESTINATION lib/cmake/samebits)
include(CMakePackageConfigHelpers)
configure_file("${PROJECT_SOURCE_DIR}/cmake/samebitsConfig.cmake.in" samebitsConfig.cmake @ONLY)
write_basic_package_version_file(samebitsConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/samebitsConfig.cmake"
              "${CMAKE_CURRENT_BINARY_DIR}/samebitsConfigVersion.cmake"
              "${PROJECT_SOURCE_DIR}/cmake/samebitsTorch.cmake"
        DESTINATION lib/cmake/samebits)

# Not built here, but listed so that clang-tidy knows how to compile it.
add_executable(libtorch_example EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/examples/libtorch/fit.cc")
target_link_libraries(libtorch_example PRIVATE samebits)

if(SAMEBITS_PYTHON)
  file(GLOB native_sources CONFIGURE_DEPENDS python/*.cc)
  Python_add_library(_native MODULE WITH_SOABI ${native_sources})
  set_target_properties(_native PROPERTIES UNITY_BUILD ${SAMEBITS_UNITY})
  target_compile_definitions(_native PRIVATE AT_PER_OPERATOR_HEADERS)
  target_compile_options(_native PRIVATE -O1)
  target_link_libraries(_native PRIVATE samebits samebits_core
                        "${SAMEBITS_TORCH_ROOT}/lib/libtorch_python.so")
  set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/../lib:$ORIGIN/../../torch/lib")
  install(TARGETS _native LIBRARY DESTINATION _torch)

  # It takes only pybind11's headers from PyTorch.
  Python_add_library(_trace MODULE WITH_SOABI ../trace/python/module.cc)
  target_include_directories(_trace SYSTEM PRIVATE "${SAMEBITS_TORCH_ROOT}/include")
  target_compile_options(_trace PRIVATE -O1)
  target_link_libraries(_trace PRIVATE samebits_core)
  install(TARGETS _trace LIBRARY DESTINATION _tools)

  Python_add_library(_twister MODULE WITH_SOABI ../trace/python/twister.cc)
  target_link_libraries(_twister PRIVATE samebits_core)
  install(TARGETS _twister LIBRARY DESTINATION _random)
  add_subdirectory(../libm ../libm)

  Python_add_library(_observer MODULE WITH_SOABI ../trace/python/observer.cc)
  target_include_directories(_observer PRIVATE ..)
  # Python's method tables hold every kind of function under one type.
  target_compile_options(_observer PRIVATE -O2 -Wno-cast-function-type)
  install(TARGETS _observer LIBRARY DESTINATION _hazards)

  # Python compares this with the running PyTorch before it loads any of our code.
  file(STRINGS "${SAMEBITS_TORCH_ROOT}/version.py" torch_version REGEX "^__version__ *[:=]")
  file(GENERATE OUTPUT _built_for.py CONTENT "${torch_version}\n")
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/_built_for.py" DESTINATION .)
endif()
