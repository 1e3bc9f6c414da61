# frameworks/*.toml is the one list of frameworks. The build compiles it into the core and writes its
# module names into the import hook, so that no rank reads more files or parses it.
include("${CMAKE_CURRENT_LIST_DIR}/declarations_to_cpp.cmake")

file(GLOB declaration_files CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/frameworks/*.toml")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${declaration_files})
set(declarations "")
set(statements "")
foreach(path IN LISTS declaration_files)
  declarations_to_cpp("${path}" statements_of_file)
  string(APPEND statements "${statements_of_file}")
  file(READ "${path}" text)
  string(REGEX REPLACE "(^|\n)#[^\n]*" "" text "${text}")
  string(APPEND declarations "${text}\n")
endforeach()
file(CONFIGURE OUTPUT generated/frameworks.inc CONTENT "@statements@" @ONLY)
target_include_directories(jitstash_core PRIVATE "${PROJECT_BINARY_DIR}/generated")

# Sets `result` to the names that stand in quotes on the lines of these keys, with spaces between.
function(names_under keys result)
  string(REGEX MATCHALL "\n(${keys}) = [^\n#]*" lines "${declarations}")
  string(REGEX MATCHALL "\"[A-Za-z0-9_.]+\"" names "${lines}")
  list(REMOVE_DUPLICATES names)
  list(JOIN names " " names)
  string(REPLACE "\"" "" names "${names}")
  set(${result} "${names}" PARENT_SCOPE)
endfunction()
names_under("adapter" ADAPTED_MODULES)
names_under("adapter|modules" WATCHED_MODULES)
