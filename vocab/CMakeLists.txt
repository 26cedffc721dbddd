loadcombine_add_library(vocab
  SOURCES characters.cc trie.cc unicode.cc utf8.cc vocab.cc
  PUBLIC loadcombine::core
  PRIVATE absl::flat_hash_set absl::str_format PkgConfig::utf8proc)
