cmake_minimum_required(VERSION 3.25...4.0)
project(jitstash VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "A cluster-safe cache for JIT-compiled kernels")

option(JITSTASH_PYTHON "Build the Python package" ON)
option(JITSTASH_TESTS "Build the C++ tests" OFF)
option(JITSTASH_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "jitstash runs on Linux only.")
endif()
if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

include(cmake/Dependencies.cmake)

# Most of a file's build time goes into the same headers, so this halves a clean build.
option(CMAKE_UNITY_BUILD "Compile several files at once" ON)
# Batches of 64 save another third of the CPU time, but use fewer cores and up to 2 GB each.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16 CACHE STRING "The number of files that are compiled at once")

add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -ffunction-sections -fdata-sections
                    $<$<BOOL:${JITSTASH_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>) # It fires on every "text" + std::string.
endif()
add_link_options(LINKER:--gc-sections LINKER:--exclude-libs,ALL)

# scripts/check-layers says which folder may use which.
set(core_folders util os config pack tier usage node sync cache imports stage upkeep inspect run)
list(TRANSFORM core_folders REPLACE ".+" "src/\\0/*.cpp" OUTPUT_VARIABLE core_patterns)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS ${core_patterns})
add_library(jitstash_core STATIC ${core_sources} src/api/handle.cpp src/api/core_abi.cpp)
# These files configure a header.
set(hash_sources src/util/hash.cpp src/util/hash_avx2.cpp)
set_source_files_properties(${hash_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_source_files_properties(${hash_sources} PROPERTIES COMPILE_DEFINITIONS JITSTASH_AVX2)
  set_source_files_properties(src/util/hash_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
endif()
include(src/config/frameworks.cmake)
configure_file(cmake/version.h.in include/jitstash/version.h @ONLY)
set(public_headers "${PROJECT_SOURCE_DIR}/include" "${PROJECT_BINARY_DIR}/include")
target_include_directories(jitstash_core PUBLIC src ${public_headers})
target_compile_definitions(jitstash_core PUBLIC JITSTASH_VERSION="${PROJECT_VERSION}"
                                                _FILE_OFFSET_BITS=64)
target_link_libraries(jitstash_core PUBLIC jitstash_dependencies)

# One unit in a unity build, so that its hot path is inlined.
file(GLOB memory_sources CONFIGURE_DEPENDS src/memory/*.cpp)
add_library(jitstash_memory STATIC ${memory_sources})
target_link_libraries(jitstash_memory PUBLIC jitstash_core)

# Every rank starts the launcher and loads the extension. With libstdc++ inside, they start sooner,
# and do not care which one a module or a conda environment puts on the library path.
include(CheckLinkerFlag)
check_linker_flag(CXX "-static-libstdc++;-static-libgcc" JITSTASH_STATIC_RUNTIME)

# libjitstash.so and the Python extension each load this from beside them. The loader goes by its
# name, so a process that uses both has one core.
set_target_properties(jitstash_core PROPERTIES CXX_VISIBILITY_PRESET default)
target_compile_options(jitstash_core PRIVATE -fno-semantic-interposition)
add_library(jitstash_shared_core SHARED $<TARGET_OBJECTS:jitstash_core>)
set_target_properties(jitstash_shared_core PROPERTIES OUTPUT_NAME jitstash-core-${PROJECT_VERSION})
target_include_directories(jitstash_shared_core INTERFACE src ${public_headers})
target_compile_definitions(jitstash_shared_core INTERFACE
                           $<TARGET_PROPERTY:jitstash_core,INTERFACE_COMPILE_DEFINITIONS>)
target_link_libraries(jitstash_shared_core PUBLIC jitstash_dependencies)
# Abandoned threads and the exit handler run our code after a dlclose().
target_link_options(jitstash_shared_core PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/core.map)
if(JITSTASH_STATIC_RUNTIME)
  # libgcc stays shared: CPython ends daemon threads by unwinding with the system's copy.
  target_link_options(jitstash_shared_core PRIVATE -static-libstdc++)
endif()

function(load_shared_core target)
  target_link_libraries(${target} PRIVATE jitstash_shared_core)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN)
  # With RUNPATH, each rank would first search LD_LIBRARY_PATH.
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endfunction()

add_library(jitstash SHARED src/api/cache.cpp src/api/c_interface.cpp src/api/memory_cache.cpp)
add_library(jitstash::jitstash ALIAS jitstash)
load_shared_core(jitstash)
target_link_libraries(jitstash PRIVATE jitstash_memory)
target_include_directories(jitstash INTERFACE ${public_headers})
# SOVERSION rises only when a program that was linked earlier would break.
set_target_properties(jitstash PROPERTIES SOVERSION 1 DEFINE_SYMBOL JITSTASH_BUILDING_LIBRARY)
target_link_options(jitstash PRIVATE LINKER:-z,nodelete)

file(GLOB cli_sources CONFIGURE_DEPENDS src/launcher/*.cpp src/cli/*.cpp)
add_executable(jitstash_cli ${cli_sources})
set_target_properties(jitstash_cli PROPERTIES OUTPUT_NAME jitstash RUNTIME_OUTPUT_DIRECTORY bin)
target_link_libraries(jitstash_cli PRIVATE jitstash_core)
if(JITSTASH_STATIC_RUNTIME)
  target_link_options(jitstash_cli PRIVATE -static-libstdc++ -static-libgcc)
endif()

include(cmake/Install.cmake)

if(JITSTASH_PYTHON)
  add_subdirectory(python)
endif()

if(JITSTASH_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()

add_executable(memory_threads EXCLUDE_FROM_ALL bench/memory_threads.cpp)
target_link_libraries(memory_threads PRIVATE jitstash::jitstash Threads::Threads)
