# The op needs ONNX Runtime's C header only, and links to none of its libraries.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h
  HINTS ${PROJECT_SOURCE_DIR}/.cache/onnxruntime/include
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  message(STATUS "Not building the ONNX Runtime op: set ONNXRUNTIME_INCLUDE_DIR to its headers")
  return()
endif()

add_library(loadcombine_onnxruntime MODULE load_combine_op.cc)
set_target_properties(loadcombine_onnxruntime PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON INSTALL_RPATH $ORIGIN)
target_include_directories(loadcombine_onnxruntime PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(loadcombine_onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
if(CMAKE_EXECUTABLE_FORMAT STREQUAL ELF)
  target_link_options(loadcombine_onnxruntime PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()
target_link_libraries(loadcombine_onnxruntime PRIVATE loadcombine::c)
if(LOADCOMBINE_INSTALL OR SKBUILD)
  install(TARGETS loadcombine_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
