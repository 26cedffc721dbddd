# Defines loadcombine::<name> for the current folder. Its public headers are the ones under
# include/; all others are private, and are included by their path from the project's root.
function(loadcombine_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  set(target loadcombine_${name})
  add_library(${target} ${arg_SOURCES})
  add_library(loadcombine::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  if(NOT SKBUILD)
    install(TARGETS ${target} EXPORT loadcombine-targets)
    install(DIRECTORY include/ TYPE INCLUDE)
  endif()
endfunction()
