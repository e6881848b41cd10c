find_package(OpenMP COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
  add_executable(bench_limits EXCLUDE_FROM_ALL limits.cc jobs.cc)
  target_link_libraries(bench_limits PRIVATE samebits_core OpenMP::OpenMP_CXX)
  # Its loop at the processor's peak needs fused multiply-adds.
  set_source_files_properties(limits.cc PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
endif()
add_executable(bench_tasks EXCLUDE_FROM_ALL tasks.cc jobs.cc)
target_link_libraries(bench_tasks PRIVATE samebits_core)
