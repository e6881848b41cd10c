if(CMAKE_CROSSCOMPILING)
  enable_language(C)
  set(BUILD_GMOCK OFF)
  set(INSTALL_GTEST OFF)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
  target_compile_options(gtest PRIVATE -O0)
else()
  find_package(GTest REQUIRED)
endif()

file(GLOB core_test_sources CONFIGURE_DEPENDS */*_test.cc)
list(FILTER core_test_sources EXCLUDE REGEX ulp_test)
add_executable(core_tests ${core_test_sources})
set_target_properties(core_tests PROPERTIES UNITY_BUILD ${SAMEBITS_UNITY})
target_compile_options(core_tests PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(core_tests PRIVATE kernel_cases GTest::gtest_main)

# Two shards, for two cores.
foreach(shard 0 1)
  add_test(NAME core_${shard} COMMAND core_tests --gtest_brief=1)
  set_tests_properties(core_${shard} PROPERTIES
                       ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard}")
endforeach()

if(NOT CMAKE_CROSSCOMPILING)
  add_executable(ulp_tests spec/ulp_test.cc)
  target_link_libraries(ulp_tests PRIVATE kernel_cases GTest::gtest_main mpfr)
  add_test(NAME ulp COMMAND ulp_tests --gtest_brief=1)
endif()
