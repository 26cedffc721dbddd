loadcombine_add_library(tokenizer
  FOLDERS . import library models steps
  PUBLIC loadcombine::convert
  PRIVATE loadcombine::text absl::function_ref absl::str_format PkgConfig::pcre2
          PkgConfig::sentencepiece PkgConfig::utf8proc PkgConfig::yaml_cpp)
target_include_directories(loadcombine_tokenizer SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

set_source_files_properties(library/sentencepiece.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
