# Seeded calls of each kernel, for the CPU's tests and the GPU's.
add_library(kernel_cases STATIC EXCLUDE_FROM_ALL arena.cc cases.cc)
target_include_directories(kernel_cases PUBLIC .)
target_compile_options(kernel_cases PRIVATE -O1)
target_link_libraries(kernel_cases PUBLIC samebits_core)
