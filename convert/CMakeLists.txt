loadcombine_add_library(convert
  SOURCES archive_reader.cc archive_tree.cc convert.cc diff.cc gzip_source.cc open.cc vocab_file.cc
  PUBLIC loadcombine::serialize
  PRIVATE LibArchive::LibArchive simdjson::simdjson ZLIB::ZLIB)
