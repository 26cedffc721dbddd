add_library(loadcombine_c SHARED
  devices.cc errors.cc load.cc load_into.cc request.cc save.cc stream.cc tensors.cc values.cc)
add_library(loadcombine::c ALIAS loadcombine_c)
set_target_properties(loadcombine_c PROPERTIES EXPORT_NAME c)
target_include_directories(loadcombine_c
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/kernels/include>
         $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${PROJECT_SOURCE_DIR})
if(NOT APPLE) # There, each symbol is bound to its own library, so others' names cannot clash.
  target_link_options(loadcombine_c PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed)
endif()

# Paddle exports its own, older utf8proc. With a private copy, neither can stand in for the other.
find_library(UTF8PROC_ARCHIVE libutf8proc.a HINTS ${utf8proc_LIBRARY_DIRS})
if(UTF8PROC_ARCHIVE AND NOT APPLE)
  target_link_libraries(loadcombine_c PRIVATE
    -Wl,--whole-archive ${UTF8PROC_ARCHIVE} -Wl,--no-whole-archive,--as-needed)
endif()
target_link_libraries(loadcombine_c PRIVATE loadcombine::serialize)

if(LOADCOMBINE_BUILD_CONVERT)
  target_sources(loadcombine_c PRIVATE formats.cc)
  target_link_libraries(loadcombine_c PRIVATE loadcombine::convert)
else()
  target_sources(loadcombine_c PRIVATE formats_absent.cc)
endif()

if(NOT SKBUILD) # A wheel cannot hold the symbolic link that a versioned name needs.
  set_target_properties(loadcombine_c PROPERTIES SOVERSION 1)
endif()
if(LOADCOMBINE_INSTALL OR SKBUILD)
  install(TARGETS loadcombine_c EXPORT loadcombine-targets)
endif()
