# Defines loadcombine::<name> for the current folder. Its public headers are the ones under
# include/; all others are private, and are included by their path from the project's root.
# Its sources are the .cc files in FOLDERS, less those in EXCEPT, which only some builds add.
#
# It is static, and its symbols are hidden: Abseil's types are in its interface, so there is no C++
# ABI to promise, and a shared library that links it exports none of it.
function(loadcombine_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;EXCEPT;PUBLIC;PRIVATE")
  # The path of the checkout is part of each pattern, so its own wildcards are escaped.
  string(REGEX REPLACE "[][*?]" "[\\0]" here "${CMAKE_CURRENT_SOURCE_DIR}")
  list(TRANSFORM arg_FOLDERS REPLACE ".+" "${here}/\\0/*.cc")
  list(TRANSFORM arg_FOLDERS REPLACE "/[.]/" "/")
  file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${arg_FOLDERS})
  list(REMOVE_ITEM sources ${arg_EXCEPT})

  set(target loadcombine_${name})
  add_library(${target} STATIC ${sources})
  add_library(loadcombine::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name}
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  if(LOADCOMBINE_INSTALL)
    install(TARGETS ${target} EXPORT loadcombine-targets)
    install(DIRECTORY include/ TYPE INCLUDE OPTIONAL)
  endif()
endfunction()

# A shared library cannot link a static Abseil that a parent project builds without -fPIC. In that
# case this takes the named shared libraries out of `all`, so that the parent's build still succeeds.
function(loadcombine_exclude_unlinkable)
  get_target_property(imported absl::status IMPORTED)
  get_target_property(position_independent absl::status POSITION_INDEPENDENT_CODE)
  if(imported OR position_independent)
    return()
  endif()
  foreach(target IN LISTS ARGN)
    if(TARGET ${target})
      message(STATUS "Not building ${target} by default: Abseil is not position-independent")
      set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
  endforeach()
endfunction()

# For code that runs once for each file or tensor, where small code is about as fast, and makes a
# wheel smaller. The sources that match a pattern in EXCEPT stay optimised for speed.
function(loadcombine_optimize_for_size target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" EXCEPT)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Os>)
  if(NOT arg_EXCEPT)
    return()
  endif()
  get_target_property(fast ${target} SOURCES)
  list(JOIN arg_EXCEPT | patterns)
  list(FILTER fast INCLUDE REGEX "^(${patterns})")

  # CMake compiles a source alone if it has flags of its own, so these get one unit of ours.
  if(CMAKE_UNITY_BUILD)
    set_source_files_properties(${fast} PROPERTIES HEADER_FILE_ONLY ON)
    list(TRANSFORM fast REPLACE ".+" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\0\"\n")
    list(JOIN fast "" includes)
    set(fast ${CMAKE_CURRENT_BINARY_DIR}/${target}_fast.cc)
    file(CONFIGURE OUTPUT ${fast} CONTENT "@includes@" @ONLY)
    target_sources(${target} PRIVATE ${fast})
  endif()
  set_source_files_properties(${fast} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
endfunction()
