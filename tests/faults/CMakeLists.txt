# Not sanitized: a sanitizer calls the intercepted functions before it is initialised.
add_library(faults_preloaded SHARED faults.cc)
target_compile_definitions(faults_preloaded PRIVATE FAULTS_PRELOADED)
add_library(faults OBJECT faults.cc)
target_link_options(faults INTERFACE LINKER:--wrap=malloc)
foreach(target faults faults_preloaded)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
endforeach()

file(GLOB job_sources CONFIGURE_DEPENDS *_test.cc)
add_executable(fault_tests fault_loop.cc ${job_sources})
target_link_libraries(fault_tests PRIVATE faults loadcombine::c loadcombine::tagger loadcombine::tokenizer
  test_archives test_support)
set_target_properties(fault_tests PROPERTIES ENABLE_EXPORTS ON)
# Or the linker would drop liburing, whose functions this program seems to define.
target_link_options(fault_tests PRIVATE LINKER:--no-as-needed)
gtest_discover_tests(fault_tests ${discovery} NO_PRETTY_TYPES)
