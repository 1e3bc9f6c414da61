# This toolchain builds a wheel with the compilers and the old sysroot that targets.mk installs.
# The variable DIST_ARCH names the processor.
set(arch "$ENV{DIST_ARCH}")
cmake_path(SET dist NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../build/dist")

set(CMAKE_C_COMPILER "${dist}/tools/bin/${arch}-conda-linux-gnu-gcc")
set(CMAKE_CXX_COMPILER "${dist}/tools/bin/${arch}-conda-linux-gnu-g++")
if(NOT arch STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${arch})
  set(CMAKE_CROSSCOMPILING_EMULATOR "${CMAKE_CURRENT_LIST_DIR}/on-old-system" ${arch})
endif()

# The build machine's own libraries need a newer glibc, so none is looked for there.
set(CMAKE_FIND_ROOT_PATH "${dist}/headers" "${dist}/${arch}/libraries" "${dist}/${arch}/debian")
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_LIBRARY_ARCHITECTURE ${arch}-linux-gnu)

# make-wheel says what this archive is for. With "defs", a symbol that it lacks fails the build.
set(CMAKE_SHARED_LINKER_FLAGS_INIT -Wl,-z,defs)
set(CMAKE_CXX_STANDARD_LIBRARIES_INIT "${dist}/${arch}/libstdc++-newer.a")
