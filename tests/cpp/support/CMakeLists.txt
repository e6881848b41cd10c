# Seeded calls of each kernel, for the CPU's tests and the GPU's.
file(GLOB case_sources CONFIGURE_DEPENDS *.cc)
add_library(kernel_cases STATIC EXCLUDE_FROM_ALL ${case_sources})
set_target_properties(kernel_cases PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(kernel_cases PUBLIC .)
target_compile_options(kernel_cases PRIVATE $<$<CONFIG:Release>:-O1>)
# Filling tensors would otherwise take longer than the kernels under test.
set_source_files_properties(arena.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_OPTIONS "-O3;-fno-sanitize=all"
                            COMPILE_DEFINITIONS $<$<CONFIG:Sanitize>:SAMEBITS_SANITIZED>)
target_link_libraries(kernel_cases PUBLIC samebits_core)
