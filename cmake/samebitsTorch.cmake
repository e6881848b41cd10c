# Defines samebits::torch from a PyTorch or LibTorch folder. PyTorch's own package configuration is
# no use here: that of a CUDA build aborts on a machine without the CUDA toolkit.
# The property SAMEBITS_ADAPTER is the folder under lib/ that fits it, such as torch-2.16.
function(samebits_import_torch root)
  if(NOT EXISTS "${root}/lib/libtorch_cpu.so")
    message(FATAL_ERROR "There is no PyTorch in '${root}'. Set SAMEBITS_TORCH_ROOT to the folder "
                        "that holds its lib/libtorch_cpu.so.")
  endif()
  set(header "${root}/include/torch/headeronly/version.h")
  if(EXISTS "${header}")
    file(STRINGS "${header}" lines REGEX "^#define TORCH_VERSION_(MAJOR|MINOR) ")
    string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
    list(JOIN numbers . version)
  endif()
  if(NOT EXISTS "${header}" OR version VERSION_LESS 2.10)
    message(FATAL_ERROR "samebits needs PyTorch 2.10 or newer, and the one in '${root}' is older.")
  endif()
  add_library(samebits::torch INTERFACE IMPORTED GLOBAL)
  set_target_properties(samebits::torch PROPERTIES SAMEBITS_ADAPTER torch-${version})
  target_include_directories(samebits::torch INTERFACE
                             "${root}/include" "${root}/include/torch/csrc/api/include")
  target_link_libraries(samebits::torch INTERFACE
                        "${root}/lib/libtorch_cpu.so" "${root}/lib/libc10.so")
endfunction()
