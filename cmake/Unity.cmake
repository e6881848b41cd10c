# Most of a file's time goes on its headers, so each folder's files are compiled twenty at a time.
function(samebits_compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SAMEBITS_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(source ${ARGN})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    list(APPEND ${folder}_files "${source}")
    list(LENGTH ${folder}_files count)
    math(EXPR batch "(${count} - 1) / 20")
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder}${batch})
  endforeach()
endfunction()

# The other arguments are headers that nearly all of the target's files include. Clang refuses a
# precompiled header that ccache brings from another folder, so this is for GCC alone.
function(samebits_precompile target)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT CMAKE_UNITY_BUILD)
    target_precompile_headers(${target} PRIVATE ${ARGN})
  endif()
endfunction()
