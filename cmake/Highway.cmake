# Defines samebits_highway: Highway's headers alone, so that nothing needs its library at run time.
find_path(SAMEBITS_HIGHWAY_INCLUDE hwy/highway.h NO_CMAKE_FIND_ROOT_PATH)

set(highway_headers "${SAMEBITS_HIGHWAY_INCLUDE}/hwy")
if(NOT SAMEBITS_HIGHWAY_INCLUDE)
  set(archive "${PROJECT_BINARY_DIR}/highway.tar.gz")
  set(highway_headers "${PROJECT_BINARY_DIR}/highway-1.0.3/hwy")
  if(NOT EXISTS "${highway_headers}")
    file(DOWNLOAD https://github.com/google/highway/archive/refs/tags/1.0.3.tar.gz "${archive}"
         STATUS download TIMEOUT 120)
    list(GET download 0 failed)
    if(failed)
      message(FATAL_ERROR "Google Highway is not installed, and could not be fetched (${download}). "
                          "Install it with: apt install libhwy-dev")
    endif()
    file(SHA256 "${archive}" hash)
    if(NOT hash STREQUAL "566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e")
      message(FATAL_ERROR "${archive} is not Highway 1.0.3: its SHA-256 is ${hash}")
    endif()
    file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${PROJECT_BINARY_DIR}")
  endif()
endif()

# Through a link, a cross compiler sees Highway and none of the host's other headers.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/highway")
file(CREATE_LINK "${highway_headers}" "${PROJECT_BINARY_DIR}/highway/hwy" SYMBOLIC)

add_library(samebits_highway INTERFACE)
target_include_directories(samebits_highway SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/highway")
target_compile_definitions(samebits_highway INTERFACE HWY_COMPILE_ONLY_STATIC HWY_IS_DEBUG_BUILD=0)
