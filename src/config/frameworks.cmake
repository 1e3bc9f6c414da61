# frameworks/*.toml is the one list of frameworks. The build compiles it into the core and writes its
# module names into the import hook, so that no rank reads more files.
file(GLOB declaration_files CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/frameworks/*.toml")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${declaration_files})
set(declarations "")
foreach(path IN LISTS declaration_files)
  file(READ "${path}" text)
  string(REGEX REPLACE "(^|\n)#[^\n]*" "" text "${text}")
  string(APPEND declarations "${text}\n")
endforeach()
file(CONFIGURE OUTPUT generated/frameworks.inc CONTENT "R\"toml(@declarations@)toml\"\n" @ONLY)
# Every rank parses the declarations, so it gets them without the keys that only commands read.
string(REGEX REPLACE "\n(packages|home_caches|self_test) = [^\n]*" "" for_jobs "${declarations}")
file(CONFIGURE OUTPUT generated/frameworks_for_jobs.inc CONTENT "R\"toml(@for_jobs@)toml\"\n" @ONLY)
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
