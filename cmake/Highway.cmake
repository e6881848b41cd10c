# Defines samebits_highway: Highway's headers alone, so that nothing needs its library at run time.
set(SAMEBITS_HIGHWAY_URL https://github.com/google/highway/archive/refs/tags/1.0.3.tar.gz
    CACHE STRING "Where to fetch Highway 1.0.3, if the system has none as new")
find_path(SAMEBITS_HIGHWAY_INCLUDE hwy/highway.h NO_CMAKE_FIND_ROOT_PATH
          HINTS ENV SAMEBITS_HIGHWAY_INCLUDE "$ENV{CONDA_PREFIX}/include")

set(highway_headers "${SAMEBITS_HIGHWAY_INCLUDE}/hwy")
set(highway_version 0)
set(lack "Google Highway is not installed")
if(EXISTS "${highway_headers}/highway.h")
  set(highway_version "")
  foreach(header highway.h base.h)  # it has moved from one to the other
    file(STRINGS "${highway_headers}/${header}" lines REGEX "^#define HWY_(MAJOR|MINOR|PATCH) ")
    string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
    list(APPEND highway_version ${numbers})
  endforeach()
  list(JOIN highway_version . highway_version)
  set(lack "Google Highway ${highway_version}, in ${highway_headers}, is too old")
endif()

if("${highway_version}" VERSION_LESS 1.0.3)
  message(STATUS "${lack}: fetching 1.0.3")
  unset(SAMEBITS_HIGHWAY_INCLUDE CACHE)  # the next try looks again
  set(archive "${PROJECT_BINARY_DIR}/highway.tar.gz")
  set(highway_headers "${PROJECT_BINARY_DIR}/highway-1.0.3/hwy")
  if(NOT EXISTS "${highway_headers}")
    file(DOWNLOAD "${SAMEBITS_HIGHWAY_URL}" "${archive}" STATUS download TIMEOUT 120 INACTIVITY_TIMEOUT 10)
    list(GET download 0 failed)
    if(failed)
      message(FATAL_ERROR "${lack}, and 1.0.3 could not be fetched (${download}). Install 1.0.3 or "
                          "newer: `apt install libhwy-dev` has it from Debian 12 and Ubuntu 24.04 "
                          "on, as has `conda install -c conda-forge libhwy`. Or set "
                          "SAMEBITS_HIGHWAY_INCLUDE to a folder that holds its hwy/highway.h.")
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
