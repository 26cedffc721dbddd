# What the libraries link to. The installed package reads this file too.
find_package(absl CONFIG REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(liburing REQUIRED IMPORTED_TARGET liburing)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

# Only for loadcombine::convert and what uses it. A project that links none can do without them.
if(LOADCOMBINE_BUILD_CONVERT)
  find_package(LibArchive REQUIRED)
  find_package(ZLIB REQUIRED)
else()
  find_package(LibArchive QUIET)
  find_package(ZLIB QUIET)
endif()

# Likewise for loadcombine::tokenizer.
set(tokenizer_needs QUIET)
if(LOADCOMBINE_BUILD_TOKENIZER)
  set(tokenizer_needs REQUIRED)
endif()
pkg_check_modules(pcre2 ${tokenizer_needs} IMPORTED_TARGET libpcre2-8)
pkg_check_modules(sentencepiece ${tokenizer_needs} IMPORTED_TARGET sentencepiece>=0.1.97)
pkg_check_modules(yaml_cpp ${tokenizer_needs} IMPORTED_TARGET yaml-cpp)
