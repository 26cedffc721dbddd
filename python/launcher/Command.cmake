# Puts the command on PATH as a native program. A console script would wait for Python to start.
if(NOT CMAKE_EXECUTABLE_FORMAT STREQUAL ELF)
  install(TARGETS loadcombine DESTINATION "${SKBUILD_SCRIPTS_DIR}")
  return()
endif()

# _native holds all of the command's code already. So it also gets the command's main function, and
# the program is only a launcher that calls it there. The wheel is spared a copy of that code.
set_target_properties(loadcombine PROPERTIES EXCLUDE_FROM_ALL ON)
add_library(loadcombine_main OBJECT ${PROJECT_SOURCE_DIR}/cli/main.cc)
target_link_libraries(loadcombine_main PRIVATE loadcombine_cli)
target_link_libraries(_native PRIVATE loadcombine_main)
target_link_options(_native PRIVATE LINKER:--defsym=loadcombine_main=main
  LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_compile_options(${nanobind_library} PUBLIC -include${CMAKE_CURRENT_LIST_DIR}/weak_python.h)

add_executable(loadcombine_launcher ${CMAKE_CURRENT_LIST_DIR}/launcher.cc)
set_target_properties(loadcombine_launcher PROPERTIES
  OUTPUT_NAME loadcombine RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(loadcombine_launcher PRIVATE
  LOADCOMBINE_MODULE="$<TARGET_FILE_NAME:_native>" LOADCOMBINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(loadcombine_launcher PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS loadcombine_launcher DESTINATION bin)
install(TARGETS loadcombine_launcher DESTINATION "${SKBUILD_SCRIPTS_DIR}")
