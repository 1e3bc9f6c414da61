# A wheel and "cmake --install" give the same prefix, but for where the Python package lies.
# Install::hook_directory() knows both places.
if(SKBUILD)
  set(to_bin "${SKBUILD_SCRIPTS_DIR}")
  set(to_prefix "${SKBUILD_DATA_DIR}")
  set(to_package jitstash)
else()
  set(to_bin bin)
  set(to_prefix .)
  set(to_package lib/jitstash/python/jitstash)
endif()

install(TARGETS jitstash_cli DESTINATION "${to_bin}")
# A wheel holds no symbolic links, so its libjitstash.so becomes a copy of libjitstash.so.1.
install(TARGETS jitstash jitstash_shared_core DESTINATION "${to_prefix}/lib")
install(DIRECTORY share DESTINATION "${to_prefix}")
install(DIRECTORY include/jitstash "${PROJECT_BINARY_DIR}/include/jitstash"
        DESTINATION "${to_prefix}/include")

# The program prints its own man page, so a cross build has one only if it has an emulator.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_custom_command(OUTPUT jitstash.1 DEPENDS jitstash_cli COMMAND jitstash_cli manual > jitstash.1)
  add_custom_target(manual ALL DEPENDS jitstash.1)
  install(FILES "${PROJECT_BINARY_DIR}/jitstash.1" DESTINATION "${to_prefix}/share/man/man1")
endif()

# The package is written by hand, since install(EXPORT) would record the wheel's staging directory.
include(CMakePackageConfigHelpers)
write_basic_package_version_file(jitstash-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(GENERATE OUTPUT jitstash-config.cmake INPUT "${PROJECT_SOURCE_DIR}/cmake/jitstash-config.cmake.in")
install(FILES "${PROJECT_BINARY_DIR}/jitstash-config.cmake"
              "${PROJECT_BINARY_DIR}/jitstash-config-version.cmake"
        DESTINATION "${to_prefix}/lib/cmake/jitstash")

configure_file(cmake/jitstash.pc.in jitstash.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/jitstash.pc" DESTINATION "${to_prefix}/lib/pkgconfig")
