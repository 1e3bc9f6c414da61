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

# These are used as headers only, so a fetched copy's own build is not run.
function(header_library target package repository tag include_directory)
  find_package(${package} QUIET CONFIG)
  if(NOT TARGET ${target})
    string(TOLOWER "${package}" name)
    fetch(${name} ${repository} ${tag} no-build)
    add_library(${target} INTERFACE IMPORTED)
    target_include_directories(${target} INTERFACE "${${name}_SOURCE_DIR}/${include_directory}")
  endif()
endfunction()

header_library(fmt::fmt-header-only fmt fmtlib/fmt 11.2.0 include)
header_library(tl::expected tl-expected TartanLlama/expected v1.1.0 include)
header_library(CLI11::CLI11 CLI11 CLIUtils/CLI11 v2.5.0 include)
header_library(tomlplusplus::tomlplusplus tomlplusplus marzer/tomlplusplus v3.4.0 include)
header_library(nlohmann_json::nlohmann_json nlohmann_json nlohmann/json v3.12.0 include)

find_package(Threads REQUIRED)
add_library(jitstash_dependencies INTERFACE)
target_compile_definitions(jitstash_dependencies INTERFACE FMT_HEADER_ONLY=1)
target_link_libraries(jitstash_dependencies INTERFACE fmt::fmt-header-only tl::expected
                      nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
# Only its headers: the target may also name a shared library.
target_include_directories(jitstash_dependencies SYSTEM INTERFACE
    $<TARGET_PROPERTY:tomlplusplus::tomlplusplus,INTERFACE_INCLUDE_DIRECTORIES>)

# xxHash and zstd often come without a CMake package.
find_path(JITSTASH_XXHASH_INCLUDE xxhash.h)
if(JITSTASH_XXHASH_INCLUDE)
  target_include_directories(jitstash_dependencies SYSTEM INTERFACE "${JITSTASH_XXHASH_INCLUDE}")
else()
  fetch(xxhash Cyan4973/xxHash v0.8.3 no-build)
  target_include_directories(jitstash_dependencies SYSTEM INTERFACE "${xxhash_SOURCE_DIR}")
endif()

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
    # RapidCheck has no releases.
    fetch(rapidcheck emil-e/rapidcheck master .)
  endif()
endif()
