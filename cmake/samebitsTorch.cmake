# Defines samebits::torch from a PyTorch or LibTorch folder. PyTorch's own package configuration is
# no use here: that of a CUDA build aborts on a machine without the CUDA toolkit.
function(samebits_import_torch root)
  if(NOT EXISTS "${root}/lib/libtorch_cpu.so")
    message(FATAL_ERROR "There is no PyTorch in '${root}'. Set SAMEBITS_TORCH_ROOT to the folder "
                        "that holds its lib/libtorch_cpu.so.")
  endif()
  add_library(samebits::torch INTERFACE IMPORTED GLOBAL)
  target_include_directories(samebits::torch INTERFACE
                             "${root}/include" "${root}/include/torch/csrc/api/include")
  target_link_libraries(samebits::torch INTERFACE
                        "${root}/lib/libtorch_cpu.so" "${root}/lib/libc10.so")
endfunction()
