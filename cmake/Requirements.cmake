# Stops at once on a system or compiler that would fail minutes later. pip's builds have had the
# same checks from tools/check_machine.py, before PyTorch was fetched.
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  message(FATAL_ERROR "samebits runs on Linux only. On Windows, use WSL2.")
endif()
if(NOT SAMEBITS_COMPILER_WORKS)
  try_compile(SAMEBITS_COMPILER_WORKS SOURCES "${CMAKE_CURRENT_LIST_DIR}/compiler_trial.cc"
              OUTPUT_VARIABLE complaint)
  if(NOT SAMEBITS_COMPILER_WORKS)
    string(REGEX MATCH "error[^\n]*" complaint "${complaint}")
    message(FATAL_ERROR "${CMAKE_CXX_COMPILER} cannot build samebits (${complaint}). Install GCC 11 "
                        "or newer, and name it in CXX for a new build folder.")
  endif()
endif()
