# find_package(jitstash) provides jitstash::jitstash, for C and for C++17 or later.
if(NOT TARGET jitstash::jitstash)
  get_filename_component(_jitstash_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(jitstash::jitstash SHARED IMPORTED)
  set_target_properties(jitstash::jitstash PROPERTIES
    IMPORTED_LOCATION "${_jitstash_prefix}/lib/libjitstash.so"
    IMPORTED_SONAME libjitstash.so
    INTERFACE_INCLUDE_DIRECTORIES "${_jitstash_prefix}/include")
  if(CMAKE_CXX_COMPILER_LOADED)
    set_property(TARGET jitstash::jitstash PROPERTY INTERFACE_COMPILE_FEATURES cxx_std_17)
  endif()
  unset(_jitstash_prefix)
endif()
