# What only the tokenizers and the taggers share. It has no public header.
loadcombine_add_library(text
  FOLDERS .
  PUBLIC loadcombine::convert
  PRIVATE absl::function_ref absl::inlined_vector simdjson::simdjson)

add_subdirectory(tagger)
if(LOADCOMBINE_BUILD_TOKENIZER)
  add_subdirectory(tokenizer)
endif()
