# A project that uses an installed jitstash, from C++ and from C.
cmake_minimum_required(VERSION 3.20)
project(consumer C CXX)
find_package(jitstash 0.1 REQUIRED)

add_executable(writer writer.cpp)
add_executable(reader reader.c)
target_link_libraries(writer PRIVATE jitstash::jitstash)
target_link_libraries(reader PRIVATE jitstash::jitstash)
