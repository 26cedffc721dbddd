loadcombine_add_library(serialize
  FOLDERS io diagnosis format program model load save
  EXCEPT program/program_json.cc program/program_json_absent.cc
  PUBLIC loadcombine::vocab
  PRIVATE absl::cleanup absl::function_ref)

if(simdjson_FOUND)
  target_sources(loadcombine_serialize PRIVATE program/program_json.cc)
  target_link_libraries(loadcombine_serialize PRIVATE simdjson::simdjson)
else()
  message(STATUS "There is no simdjson, so Load will refuse Paddle 3's JSON programs")
  target_sources(loadcombine_serialize PRIVATE program/program_json_absent.cc)
endif()

# Only for the place of an error in a JSON text. Header-only and private.
if(nlohmann_json_FOUND)
  target_link_libraries(loadcombine_serialize PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
  set_source_files_properties(diagnosis/json_errors.cc
    PROPERTIES COMPILE_DEFINITIONS LOADCOMBINE_HAS_NLOHMANN_JSON)
endif()

target_include_directories(loadcombine_serialize SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
