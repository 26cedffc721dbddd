# The unit tests that need no POSIX, and the Windows back end's own.
set(folders core vocab serialize kernels)
list(TRANSFORM folders REPLACE ".+" "${PROJECT_SOURCE_DIR}/tests/\\0/*_test.cc")
file(GLOB sources CONFIGURE_DEPENDS ${folders})
list(FILTER sources EXCLUDE REGEX
  "_posix_test|core/(arena|fork)_test|serialize/(background_prefetcher|direct|load|model|stream)_test")

add_executable(unit_tests ${sources} files_test.cc paths_test.cc)
target_link_libraries(unit_tests PRIVATE loadcombine::c loadcombine::text test_support)
add_test(NAME unit_tests COMMAND unit_tests)
