# Decides whether the CUDA backend is built, and compiles it. CMake's own CUDA language is not used:
# 3.25.1 has no C++20 for it, and it does not know the layout of NVIDIA's pip packages.
set(SAMEBITS_CUDA AUTO CACHE STRING "Build the CUDA backend: ON, OFF, or AUTO if there is an nvcc")
set(SAMEBITS_CUDA_ARCHITECTURES "" CACHE STRING
    "Such as 75;90, or ptx for none. By default those of this machine's GPUs, or without any 7.5 to 12.0")
foreach(setting SAMEBITS_CUDA SAMEBITS_CUDA_ARCHITECTURES)
  if(DEFINED ENV{${setting}})
    set(${setting} "$ENV{${setting}}")
  endif()
endforeach()

# Sets SAMEBITS_NVCC, which is empty if there is to be no backend.
macro(samebits_find_nvcc)
  set(SAMEBITS_NVCC "")
  if(SAMEBITS_CUDA)
    find_package(Python REQUIRED COMPONENTS Interpreter)
    execute_process(COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/tools/locate_nvcc.py"
                            "${SAMEBITS_CUDA}" "${CMAKE_CXX_COMPILER}"
                    OUTPUT_VARIABLE answer ERROR_VARIABLE complaint RESULT_VARIABLE failed
                    OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(failed)
      message(FATAL_ERROR "${complaint}")
    elseif(complaint)
      message(WARNING "${complaint}")
    endif()
    list(POP_FRONT answer SAMEBITS_NVCC SAMEBITS_CUDA_RUNTIME)
    if(NOT SAMEBITS_CUDA_ARCHITECTURES)
      set(SAMEBITS_CUDA_ARCHITECTURES ${answer})
    endif()
  endif()
endmacro()

# Adds .cu files, and the CUDA runtime, to a target.
function(samebits_add_cuda_sources target)
  # All machine code comes from one PTX, which the library carries as text: the driver compiles it
  # for newer GPUs, and a test reads it.
  list(TRANSFORM SAMEBITS_CUDA_ARCHITECTURES PREPEND "sm_" OUTPUT_VARIABLE codes)
  list(REMOVE_ITEM codes sm_ptx)
  list(APPEND codes compute_75)
  list(JOIN codes "," codes)
  set(host_flags -fPIC,-fvisibility=hidden,-ffp-contract=off,-Wall,-Wno-unknown-pragmas)
  set(flags -std=c++20 -O2 -DNDEBUG "-gencode=arch=compute_75,code=[${codes}]"
            --no-compress --fmad=false --ftz=false --prec-div=true --prec-sqrt=true
            --diag-suppress=554  # a View<const T> converts to itself
            --Werror=cross-execution-space-call -ccbin "${CMAKE_CXX_COMPILER}"
            -Xcompiler=${host_flags} "-I${PROJECT_SOURCE_DIR}/src")
  foreach(source ${ARGN})
    get_filename_component(source "${source}" ABSOLUTE)
    get_filename_component(name "${source}" NAME)
    set(object "${CMAKE_CURRENT_BINARY_DIR}/${name}.o")
    # nvcc would add the flags in these variables, and --use_fast_math changes bits.
    add_custom_command(OUTPUT "${object}" DEPENDS "${source}" DEPFILE "${object}.d" VERBATIM
                       COMMAND ${CMAKE_COMMAND} -E env --unset=NVCC_APPEND_FLAGS
                               --unset=NVCC_PREPEND_FLAGS "${SAMEBITS_NVCC}" ${flags}
                               -MD -MF "${object}.d" -c "${source}" -o "${object}"
                       COMMENT "Building CUDA object ${name}")
    target_sources(${target} PRIVATE "${object}")
  endforeach()
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${target} PRIVATE "${SAMEBITS_CUDA_RUNTIME}" ${CMAKE_DL_LIBS} pthread rt)
endfunction()
