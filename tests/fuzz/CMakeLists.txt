# A project of its own, since libFuzzer needs Clang and instruments the core. See docs/testing.md.
cmake_minimum_required(VERSION 3.25...4.0)
project(jitstash_fuzz LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "The fuzzers need Clang 16 or later; name it in CXX.")
endif()

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options(-O1 -g1 ${sanitizers} -fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS)
add_link_options(${sanitizers})
add_compile_options(-Wno-deprecated-declarations) # It fires within libstdc++ 12.

set(JITSTASH_PYTHON OFF CACHE BOOL "")
add_subdirectory(../.. jitstash EXCLUDE_FROM_ALL)

file(GLOB fuzz_sources CONFIGURE_DEPENDS *.cpp)
add_executable(fuzz ${fuzz_sources})
target_compile_features(fuzz PRIVATE cxx_std_20)
set_target_properties(fuzz PROPERTIES CXX_SCAN_FOR_MODULES OFF)
target_link_libraries(fuzz PRIVATE jitstash_core)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
