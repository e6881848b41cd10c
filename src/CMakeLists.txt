# samebits_core is everything below src/torch.
file(GLOB core_sources CONFIGURE_DEPENDS cpu/*.cc ops/*.cc trace/*.cc)
add_library(samebits_core STATIC ${core_sources})
target_include_directories(samebits_core PUBLIC .)

file(GLOB simd_sources CONFIGURE_DEPENDS cpu/simd/*.cc)
function(add_instruction_set name)
  add_library(samebits_${name} OBJECT ${simd_sources})
  target_include_directories(samebits_${name} PRIVATE .)
  target_compile_definitions(samebits_${name} PRIVATE SAMEBITS_SIMD=${name} ${ARGN})
  target_link_libraries(samebits_${name} PRIVATE samebits_highway)
  target_sources(samebits_core PRIVATE $<TARGET_OBJECTS:samebits_${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_instruction_set(neon HWY_DISABLE_PCLMUL_AES)
else()
  add_instruction_set(avx2 HWY_BASELINE_TARGETS=HWY_AVX2)
  add_instruction_set(avx512 HWY_BASELINE_TARGETS=HWY_AVX3)
endif()

if(SAMEBITS_TORCH)
  add_subdirectory(torch)
endif()
