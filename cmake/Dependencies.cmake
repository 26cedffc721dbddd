# What the libraries link to. The installed package reads this file too.
#
# Nothing here stops at what is absent. It goes on the list loadcombine_missing, so that one message
# can name it all. Each name needs a row in packages.txt.
set(loadcombine_missing "")

# Finds a package, unless a parent project has already defined its target.
macro(loadcombine_find_package target package)
  if(TARGET ${target})
    set(${package}_FOUND TRUE)
  else()
    set(loadcombine_arguments ${ARGN})
    list(REMOVE_ITEM loadcombine_arguments REQUIRED QUIET)
    find_package(${package} ${loadcombine_arguments} QUIET)
    loadcombine_note_if_missing(${target} ${package} ${ARGN})
  endif()
endmacro()

# The same for a pkg-config module, whose target is PkgConfig::<name>. `need` is REQUIRED or QUIET.
macro(loadcombine_find_module name need module)
  if(PKG_CONFIG_FOUND AND NOT TARGET PkgConfig::${name})
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  endif()
  loadcombine_note_if_missing(PkgConfig::${name} ${name} ${need})
endmacro()

function(loadcombine_note_if_missing target name)
  if(NOT TARGET ${target} AND ARGN MATCHES REQUIRED)
    set(loadcombine_missing ${loadcombine_missing} ${name} PARENT_SCOPE)
  endif()
endfunction()

loadcombine_find_package(absl::status absl CONFIG REQUIRED)
loadcombine_find_package(Eigen3::Eigen Eigen3 CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)
if(NOT PKG_CONFIG_FOUND)
  list(APPEND loadcombine_missing PkgConfig)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/Platform.cmake OPTIONAL)  # Installed: liburing, if it was used.
loadcombine_find_module(utf8proc REQUIRED libutf8proc)

# The rest are required only by the parts that use them.
foreach(part CONVERT TOKENIZER)
  set(loadcombine_${part}_needs QUIET)
  if(LOADCOMBINE_BUILD_${part})
    set(loadcombine_${part}_needs REQUIRED)
  endif()
endforeach()

loadcombine_find_package(simdjson::simdjson simdjson CONFIG ${loadcombine_CONVERT_needs})
loadcombine_find_package(LibArchive::LibArchive LibArchive ${loadcombine_CONVERT_needs})
loadcombine_find_package(OpenSSL::Crypto OpenSSL ${loadcombine_CONVERT_needs} COMPONENTS Crypto)
loadcombine_find_package(ZLIB::ZLIB ZLIB ${loadcombine_CONVERT_needs})
loadcombine_find_module(isal ${loadcombine_CONVERT_needs} libisal)

loadcombine_find_module(pcre2 ${loadcombine_TOKENIZER_needs} libpcre2-8)
loadcombine_find_module(sentencepiece ${loadcombine_TOKENIZER_needs} sentencepiece>=0.1.97)
loadcombine_find_module(yaml_cpp ${loadcombine_TOKENIZER_needs} yaml-cpp)
