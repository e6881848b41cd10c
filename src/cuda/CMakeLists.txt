file(GLOB kernel_sources CONFIGURE_DEPENDS *.cu)
add_library(samebits_cuda SHARED)
samebits_join_cuda_sources(kernel_sources)
samebits_add_cuda_sources(samebits_cuda ${kernel_sources})
# PyTorch has its own CUDA runtime, of any version, and neither may see the other.
target_link_options(samebits_cuda PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
install(TARGETS samebits_cuda LIBRARY DESTINATION lib)
