# Seeded calls of each kernel, for the CPU's tests and the GPU's.
file(GLOB case_sources CONFIGURE_DEPENDS *.cc)
add_library(kernel_cases STATIC EXCLUDE_FROM_ALL ${case_sources})
set_target_properties(kernel_cases PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(kernel_cases PUBLIC .)
target_compile_options(kernel_cases PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(kernel_cases PUBLIC samebits_core)
