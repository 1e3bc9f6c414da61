# Installed libraries come first. What is missing is fetched at a release tag.
include(FetchContent)

set(dependency_help "Install the libraries with one of these, and build again:
  sudo apt-get install libzstd-dev libxxhash-dev libcli11-dev libtomlplusplus-dev nlohmann-json3-dev libfmt-dev libexpected-dev libgtest-dev librapidcheck-dev
  sudo dnf install libzstd-static xxhash-devel cli11-devel tomlplusplus-devel json-devel fmt-devel expected-devel gtest-devel rapidcheck-devel
  conda install -c conda-forge zstd-static xxhash cli11 tomlplusplus nlohmann_json fmt cpp-expected gtest rapidcheck
Only the tests need gtest and rapidcheck. For libraries in an unusual place, set CMAKE_PREFIX_PATH.")

# Compute sites often have no network, and a clone would wait for minutes before it says so.
macro(fetch name repository tag subdirectory)
  string(TOUPPER "${name}" upper_name)
  if(NOT FETCHCONTENT_SOURCE_DIR_${upper_name} AND NOT EXISTS "${FETCHCONTENT_BASE_DIR}/${name}-src/.git")
    execute_process(COMMAND "${CMAKE_COMMAND}" -E env GIT_TERMINAL_PROMPT=0
                            git ls-remote "https://github.com/${repository}" "${tag}"
                    TIMEOUT 8 RESULT_VARIABLE unreachable OUTPUT_QUIET ERROR_QUIET)
    if(unreachable)
      message(FATAL_ERROR "${name} is not installed, and git cannot fetch it from github.com.\n"
                          "${dependency_help}")
    endif()
  endif()
  FetchContent_Declare(${name} GIT_REPOSITORY "https://github.com/${repository}" GIT_TAG "${tag}"
                       GIT_SHALLOW ON GIT_SUBMODULES "" SOURCE_SUBDIR "${subdirectory}"
                       UPDATE_DISCONNECTED ON SYSTEM)
  FetchContent_MakeAvailable(${name})
endmacro()

find_package(Threads REQUIRED)
add_library(jitstash_dependencies INTERFACE)
target_compile_definitions(jitstash_dependencies INTERFACE FMT_HEADER_ONLY=1)
target_link_libraries(jitstash_dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

# These are used as headers only, so that the launcher needs no shared library. Their CMake
# packages would insist on one, and a fetched copy's own build is not run.
function(header_library name header repository tag include_directory)
  string(TOUPPER "JITSTASH_${name}_INCLUDE" variable)
  find_path(${variable} ${header})
  if(NOT ${variable})
    fetch(${name} ${repository} ${tag} no-build)
    set(${variable} "${${name}_SOURCE_DIR}/${include_directory}")
  endif()
  target_include_directories(jitstash_dependencies SYSTEM INTERFACE "${${variable}}")
endfunction()

header_library(fmt fmt/format.h fmtlib/fmt 11.2.0 include)
header_library(expected tl/expected.hpp TartanLlama/expected v1.1.0 include)
header_library(cli11 CLI/CLI.hpp CLIUtils/CLI11 v2.5.0 include)
header_library(tomlplusplus toml++/toml.h marzer/tomlplusplus v3.4.0 include)
header_library(json nlohmann/json.hpp nlohmann/json v3.12.0 include)
header_library(xxhash xxhash.h Cyan4973/xxHash v0.8.3 .)

find_path(JITSTASH_ZSTD_INCLUDE zstd.h)
find_library(JITSTASH_ZSTD_LIBRARY NAMES libzstd.a zstd)
if(JITSTASH_ZSTD_INCLUDE AND JITSTASH_ZSTD_LIBRARY)
  target_include_directories(jitstash_dependencies SYSTEM INTERFACE "${JITSTASH_ZSTD_INCLUDE}")
  target_link_libraries(jitstash_dependencies INTERFACE "${JITSTASH_ZSTD_LIBRARY}")
else()
  enable_language(C)
  fetch(zstd facebook/zstd v1.5.7 no-build)
  add_subdirectory("${zstd_SOURCE_DIR}/build/cmake" "${zstd_BINARY_DIR}" EXCLUDE_FROM_ALL SYSTEM)
  target_include_directories(jitstash_dependencies SYSTEM INTERFACE "${zstd_SOURCE_DIR}/lib")
  target_link_libraries(jitstash_dependencies INTERFACE libzstd_static)
endif()

if(JITSTASH_TESTS)
  find_package(GTest QUIET CONFIG)
  if(NOT TARGET GTest::gtest_main)
    set(INSTALL_GTEST OFF CACHE BOOL "")
    fetch(googletest google/googletest v1.16.0 .)
  endif()
  find_package(rapidcheck QUIET CONFIG)
  if(NOT TARGET rapidcheck)
    message(FATAL_ERROR "RapidCheck is not installed, and has no release to fetch.\n${dependency_help}")
  endif()
endif()
