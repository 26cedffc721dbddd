# What the command and the Python package share. It is private, and is not installed.
add_library(loadcombine_frontend STATIC advice.cc convert_files.cc diff_files.cc
  diff_summary.cc)
add_library(loadcombine::frontend ALIAS loadcombine_frontend)
set_target_properties(loadcombine_frontend PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
loadcombine_optimize_for_size(loadcombine_frontend)
target_include_directories(loadcombine_frontend PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(loadcombine_frontend PUBLIC loadcombine::tagger loadcombine::tokenizer)
