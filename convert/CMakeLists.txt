loadcombine_add_library(convert
  FOLDERS . archive json views formats formats/* transform transform/rename open write
  PUBLIC loadcombine::serialize
  PRIVATE absl::function_ref absl::str_format LibArchive::LibArchive simdjson::simdjson ZLIB::ZLIB)
