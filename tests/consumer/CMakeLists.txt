# This project uses an installed jitstash from C, and from C++ with each ABI of libstdc++.
cmake_minimum_required(VERSION 3.20)
project(consumer C CXX)

option(SHIP "Install jitstash's libraries with the programs" OFF)
if(SHIP)
  set(JITSTASH_ADD_RPATH OFF)
  set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
endif()
find_package(jitstash 0.1 REQUIRED)

add_executable(writer writer.cpp)
add_executable(old_abi_writer writer.cpp)
add_executable(reader reader.c)
target_compile_definitions(writer PRIVATE _GLIBCXX_USE_CXX11_ABI=1)
target_compile_definitions(old_abi_writer PRIVATE _GLIBCXX_USE_CXX11_ABI=0)
foreach(program writer old_abi_writer reader)
  target_link_libraries(${program} PRIVATE jitstash::jitstash)
  install(TARGETS ${program})
endforeach()

if(SHIP)
  install(FILES ${JITSTASH_RUNTIME_FILES} DESTINATION lib)
endif()
