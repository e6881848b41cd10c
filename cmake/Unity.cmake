# Most of a file's time goes on its headers, so the files that match the other arguments are
# compiled as one. The target's remaining files are compiled apart.
function(samebits_compile_together target group)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SAMEBITS_UNITY} UNITY_BUILD_MODE GROUP)
  file(GLOB sources ${ARGN})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
endfunction()

# nvcc reads CUDA's headers three times for each file, so it gets ours five at a time. This replaces
# the files in the named list with ones that include them.
function(samebits_join_cuda_sources list_name)
  if(NOT SAMEBITS_UNITY)
    return()
  endif()
  set(sources ${${list_name}})
  set(units "")
  while(sources)
    list(POP_FRONT sources a b c d e)
    list(LENGTH units number)
    set(batch ${a} ${b} ${c} ${d} ${e})
    list(TRANSFORM batch REPLACE ".+" "#include \"\\0\"\n")
    string(JOIN "" text ${batch})
    file(CONFIGURE OUTPUT unity_${number}.cu CONTENT "${text}" @ONLY)
    list(APPEND units "${CMAKE_CURRENT_BINARY_DIR}/unity_${number}.cu")
  endwhile()
  set(${list_name} ${units} PARENT_SCOPE)
endfunction()

# The other arguments are headers that nearly all of the target's files include. The ccache settings
# are those that GCC's precompiled headers need, so other compilers go without.
function(samebits_precompile target)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT CMAKE_UNITY_BUILD)
    target_precompile_headers(${target} PRIVATE ${ARGN})
  endif()
endfunction()
