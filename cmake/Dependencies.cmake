# What the libraries link to. The installed package reads this file too.
find_package(absl CONFIG REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(liburing REQUIRED IMPORTED_TARGET liburing)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

# The kernels can do without the rest, and so can a project that links nothing else.
foreach(part CONVERT TOKENIZER)
  set(loadcombine_${part}_needs QUIET)
  if(LOADCOMBINE_BUILD_${part})
    set(loadcombine_${part}_needs REQUIRED)
  endif()
endforeach()

find_package(simdjson CONFIG ${loadcombine_CONVERT_needs})
find_package(LibArchive ${loadcombine_CONVERT_needs})
find_package(ZLIB ${loadcombine_CONVERT_needs})

pkg_check_modules(pcre2 ${loadcombine_TOKENIZER_needs} IMPORTED_TARGET libpcre2-8)
pkg_check_modules(sentencepiece ${loadcombine_TOKENIZER_needs} IMPORTED_TARGET sentencepiece>=0.1.97)
pkg_check_modules(yaml_cpp ${loadcombine_TOKENIZER_needs} IMPORTED_TARGET yaml-cpp)
