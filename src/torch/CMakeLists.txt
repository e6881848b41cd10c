set(SAMEBITS_TORCH_ROOT "" CACHE PATH "The torch package's folder, or LibTorch's")
if(NOT SAMEBITS_TORCH_ROOT)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/tools/locate_torch.py"
                  OUTPUT_VARIABLE SAMEBITS_TORCH_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(SAMEBITS_TORCH_ROOT "${SAMEBITS_TORCH_ROOT}" PARENT_SCOPE)
endif()
include("${PROJECT_SOURCE_DIR}/cmake/samebitsTorch.cmake")
samebits_import_torch("${SAMEBITS_TORCH_ROOT}")
get_target_property(adapter samebits::torch SAMEBITS_ADAPTER)
set(CMAKE_INSTALL_RPATH "$ORIGIN:$ORIGIN/..:$ORIGIN/../../../torch/lib")

file(GLOB sources CONFIGURE_DEPENDS api.cc dispatch/*.cc distributed/*.cc gpu/*.cc ops/*.cc
                                    record/*.cc session/*.cc support/*.cc)
add_library(samebits SHARED ${sources})
# Each of these files costs seconds for PyTorch's templates alone, but a larger one delays an edit.
samebits_compile_together(samebits first_ops ops/[a-m]*.cc)
samebits_compile_together(samebits last_ops ops/[n-z]*.cc)
samebits_compile_together(samebits dispatch dispatch/*.cc distributed/*.cc)
samebits_compile_together(samebits state api.cc gpu/*.cc record/*.cc session/*.cc support/*.cc)
samebits_precompile(samebits <ATen/CPUGeneratorImpl.h> <ATen/Context.h> <ATen/ExpandUtils.h>
                    <ATen/core/dispatch/Dispatcher.h> support/floating.h support/op_registry.h)
target_include_directories(samebits PUBLIC "${PROJECT_SOURCE_DIR}/include")
target_compile_features(samebits PUBLIC cxx_std_20)
target_compile_definitions(samebits PRIVATE AT_PER_OPERATOR_HEADERS)
# The time is spent in the core. Here -O1 costs little, and saves a third of the build.
target_compile_options(samebits PRIVATE -O1 -fopenmp-simd)
target_link_libraries(samebits PUBLIC samebits::torch PRIVATE samebits_shared_core)

install(TARGETS samebits LIBRARY DESTINATION lib/${adapter})
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" DESTINATION include)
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
  samebits_add_python_module(_native lib/${adapter} ${native_sources})
  set_target_properties(_native PROPERTIES UNITY_BUILD ${SAMEBITS_UNITY})
  target_compile_definitions(_native PRIVATE AT_PER_OPERATOR_HEADERS)
  target_compile_options(_native PRIVATE -O1)
  target_link_libraries(_native PRIVATE samebits samebits_shared_core
                        "${SAMEBITS_TORCH_ROOT}/lib/libtorch_python.so")

  # Python compares these with the running PyTorch before it loads any of our code.
  set(description "${CMAKE_CURRENT_BINARY_DIR}/description")
  add_custom_command(TARGET _native POST_BUILD VERBATIM
                     COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/tools/describe_torch.py"
                             "${SAMEBITS_TORCH_ROOT}" "${description}")
  install(DIRECTORY "${description}/" DESTINATION lib/${adapter})
endif()
