# The parts of the Python package that the build makes.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

# The other arguments are its sources.
function(samebits_add_python_module name folder)
  Python_add_library(${name} MODULE WITH_SOABI ${ARGN})
  if(SKBUILD_SOABI)  # it is the target's when cross-compiling
    set_target_properties(${name} PROPERTIES SUFFIX .${SKBUILD_SOABI}.so)
  endif()
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/src")
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
  install(TARGETS ${name} LIBRARY DESTINATION ${folder})
endfunction()

# With its own source, an install can be built again for a PyTorch that it has no adapter for.
file(GLOB_RECURSE own_source RELATIVE "${PROJECT_SOURCE_DIR}"
     cmake/* examples/libtorch/* include/* python/* src/* tests/cpp/support/* tests/cuda/* tools/*)
list(FILTER own_source EXCLUDE REGEX __pycache__)
install(CODE "
  execute_process(COMMAND \"${CMAKE_COMMAND}\" -E tar czf \"${PROJECT_BINARY_DIR}/source.tar.gz\"
                          CMakeLists.txt LICENSE README.md pyproject.toml ${own_source}
                  WORKING_DIRECTORY \"${PROJECT_SOURCE_DIR}\" COMMAND_ERROR_IS_FATAL ANY)")
install(FILES "${PROJECT_BINARY_DIR}/source.tar.gz" DESTINATION .
        RENAME samebits-${PROJECT_VERSION}.tar.gz)
