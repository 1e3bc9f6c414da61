find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
add_compile_definitions(PY_SSIZE_T_CLEAN)
# A free-threaded Python has no stable ABI, so a build for one serves only that version.
if(Python_SOABI MATCHES "^cpython-[0-9]+t")
  set(extension_suffix ".${Python_SOABI}.so")
else()
  set(extension_suffix .abi3.so)
  add_compile_definitions(Py_LIMITED_API=0x030A0000)
endif()

python_add_library(_core MODULE extension.cpp import_functions.cpp)
load_shared_core(_core)
# This is a module of its own, so that a program that only compiles never loads it.
python_add_library(_memory MODULE memory/charge.cpp memory/chunks.cpp memory/mapping.cpp memory/module.cpp)
# CPython can end a daemon thread inside any __del__. No destructor may then run without the GIL.
target_compile_options(_memory PRIVATE -fno-exceptions -fno-plt)
target_link_libraries(_memory PRIVATE jitstash_memory)
foreach(extension _core _memory)
  set_target_properties(${extension} PROPERTIES SUFFIX ${extension_suffix})
  if(JITSTASH_STATIC_RUNTIME)
    # libgcc stays shared: CPython ends daemon threads by unwinding with the system's copy.
    target_link_options(${extension} PRIVATE -static-libstdc++)
  endif()
endforeach()

# These two files get the names of the frameworks' modules, from src/config/frameworks.cmake.
configure_file(jitstash/_attach.py _attach.py @ONLY)
file(READ jitstash/_hook/loading.py LOADING)
string(REPLACE "\"\"\"" "'''" LOADING "${LOADING}") # It stands in triple quotes there.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS jitstash/_hook/loading.py)
configure_file(jitstash/_hook/sitecustomize.py sitecustomize.py @ONLY)

install(TARGETS _core _memory jitstash_shared_core DESTINATION "${to_package}")
install(DIRECTORY jitstash/ DESTINATION "${to_package}" PATTERN "*.pyc" EXCLUDE
        PATTERN _attach.py EXCLUDE PATTERN sitecustomize.py EXCLUDE PATTERN loading.py EXCLUDE)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/_attach.py" DESTINATION "${to_package}")
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/sitecustomize.py" DESTINATION "${to_package}/_hook")
cmake_path(GET to_package PARENT_PATH to_packages)
install(FILES jitstash.pth DESTINATION "./${to_packages}")
