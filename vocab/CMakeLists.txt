loadcombine_add_library(vocab
  FOLDERS .
  PUBLIC loadcombine::core
  PRIVATE absl::flat_hash_set absl::str_format PkgConfig::utf8proc)
