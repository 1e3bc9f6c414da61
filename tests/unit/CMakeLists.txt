file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
# The interface is compiled in, so that the tests and it share one copy of the core.
add_executable(unit_tests ${test_sources} ../../src/api/cache.cpp ../../src/api/c_interface.cpp
                          ../../src/api/memory_cache.cpp ../../src/launcher/command_line.cpp)
target_include_directories(unit_tests PRIVATE .)
target_compile_definitions(unit_tests PRIVATE
                           JITSTASH_DECLARATIONS="${PROJECT_SOURCE_DIR}/src/config/frameworks")
target_link_libraries(unit_tests PRIVATE jitstash_core jitstash_memory GTest::gtest_main rapidcheck)

include(GoogleTest)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

set(check_layers "${PROJECT_SOURCE_DIR}/scripts/check-layers")
add_test(NAME Layers.IncludesPointOneWay COMMAND "${check_layers}")
add_test(NAME Layers.TheCheckRefusesAWrongIncludeAnUnknownFolderAndACycle
         COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check_layers_test.sh" "${check_layers}")

# tests/api/test_install.py builds these against an install. Here they get warnings and clang-tidy.
enable_language(C)
add_library(consumers OBJECT ../consumer/writer.cpp ../consumer/reader.c)
set_target_properties(consumers PROPERTIES UNITY_BUILD OFF)
target_link_libraries(consumers PRIVATE jitstash::jitstash)

# These are built elsewhere. Here they get a command for clang-tidy.
add_library(linted OBJECT EXCLUDE_FROM_ALL ../fuzz/main.cpp ../fuzz/targets.cpp
                          ../frameworks/opencl/programs/opencl_fill.c)
find_path(JITSTASH_OPENCL_INCLUDE CL/cl.h)
if(JITSTASH_OPENCL_INCLUDE)
  target_include_directories(linted SYSTEM PRIVATE "${JITSTASH_OPENCL_INCLUDE}")
endif()
target_link_libraries(linted PRIVATE jitstash_core)
