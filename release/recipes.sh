# How each library of release/dependencies.txt is built. build_PACKAGE runs in an empty folder,
# reads $source, and installs into $prefix what cmake/Dependencies.cmake looks for. It builds only
# the parts that we link.

flags=(-O2 -DNDEBUG -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections -w)
declare -A built_from=([libarchive]=zlib)

# compile [FLAG...] -- FILE... leaves one object for each file in the current folder.
compile() {
  local own=() driver=gcc
  while [[ $1 != -- ]]; do own+=("$1") && shift; done
  [[ ${own[*]} != *-std=c++* ]] || driver=g++ # Zig's C driver has no C++ headers.
  printf '%s\0' "${@:2}" | xargs -0 -n 1 -P "$(nproc)" "$tools$driver" -c "${flags[@]}" "${own[@]}"
}

# archive NAME installs all the objects under the current folder as libNAME.a.
archive() {
  rm -f "$prefix/lib/lib$1.a"
  find . -name '*.o' -o -name '*.obj' | sort | xargs "${tools}ar" rcs "$prefix/lib/lib$1.a"
}

# configure [OPTION...] runs the library's own CMake build file.
configure() {
  cmake -S "$source" -B . -G Ninja --toolchain "$prefix/toolchain.cmake" --install-prefix "$prefix" \
    -DCMAKE_BUILD_TYPE=None "-DCMAKE_"{C,CXX}"_FLAGS=${flags[*]}" -DCMAKE_CXX_STANDARD=17 \
    -DCMAKE_INSTALL_LIBDIR=lib -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF "$@"
}

# describe_module MODULE LIBRARY [FLAG...] is for pkg-config.
describe_module() {
  printf '%s\n' "Name: $1" "Description: $1" "Version: ${version%+*}" "Libs: -L$prefix/lib -l$2" \
    "Cflags: -I$prefix/include ${*:3}" >"$prefix/lib/pkgconfig/$1.pc"
}

# describe_package PACKAGE TARGET [LIBRARY] is for find_package, which will accept any version.
describe_package() {
  local folder=$prefix/lib/cmake/$1
  mkdir -p "$folder"
  echo "set(PACKAGE_VERSION ${version%+*})
set(PACKAGE_VERSION_COMPATIBLE TRUE)" >"$folder/$1ConfigVersion.cmake"
  echo "if(NOT TARGET $2)
  add_library($2 INTERFACE IMPORTED)
  target_include_directories($2 INTERFACE \"$prefix/include\")
  target_link_libraries($2 INTERFACE ${3:+\"$prefix/lib/lib$3.a\"})
endif()" >"$folder/$1Config.cmake"
}

build_abseil() {
  configure -DABSL_PROPAGATE_CXX_STD=ON
  ninja statusor raw_hash_set hash
  # The install step wants every library, so the others are empty.
  for library in $(ninja -t targets all | sed -n 's/^\(absl.*\.a\): .*/\1/p'); do
    [[ -f $library ]] || echo '!<arch>' >"$library"
  done
  cmake --install .
}

build_eigen3() {
  cp -r "$source"/{Eigen,unsupported} "$prefix/include"
  describe_package Eigen3 Eigen3::Eigen
}

build_protozero() { cp -r "$source/include/protozero" "$prefix/include"; }

build_xxhash() { cp "$source/xxhash.h" "$prefix/include"; }

build_nlohmann-json3() {
  cp -r "$source/include/nlohmann" "$prefix/include"
  describe_package nlohmann_json nlohmann_json::nlohmann_json
}

build_cli11() {
  cp -r "$source/include/CLI" "$prefix/include"
  describe_package CLI11 CLI11::CLI11
}

build_utf8proc() {
  compile -DUTF8PROC_STATIC -- "$source/utf8proc.c"
  archive utf8proc
  cp "$source/utf8proc.h" "$prefix/include"
  describe_module libutf8proc utf8proc -DUTF8PROC_STATIC
}

build_liburing() {
  [[ $system == Linux ]] || return 0
  cp -r "$source"/{configure,src} .
  ./configure --cc="${tools}gcc" --cxx="${tools}g++"
  compile -D_GNU_SOURCE -DLIBURING_INTERNAL -Isrc/include -include config-host.h -- \
    src/{setup,queue,register,syscall}.c
  archive uring
  cp -r src/include/* "$prefix/include"
  describe_module liburing uring
}

build_simdjson() {
  compile -std=c++17 -O3 -DSIMDJSON_THREADS_ENABLED=1 -I"$source"/{include,src} -- "$source/src/simdjson.cpp"
  archive simdjson
  cp -r "$source"/include/* "$prefix/include"
  describe_package simdjson simdjson::simdjson simdjson
}

build_zlib() {
  compile -O3 -DHAVE_UNISTD_H -D_LARGEFILE64_SOURCE -- "$source"/*.c
  archive z
  cp "$source"/{zlib,zconf}.h "$prefix/include"
}

# We unpack only stored and deflated members, so it needs no other decoder and no cipher.
build_libarchive() {
  # glibc's iconv converts members' names. The compiler finds its header, but CMake would not.
  local iconv=()
  [[ $system != Linux ]] || iconv=("-DICONV_INCLUDE_DIR=$prefix/include")
  configure -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS_RELEASE= -DENABLE_ZLIB=ON -DENABLE_{BZip2,LZMA,ZSTD}=OFF \
    -DENABLE_{ACL,XATTR,CNG,MBEDTLS,NETTLE,OPENSSL,LIBB2,LZ4,LZO,LIBXML2,EXPAT,PCREPOSIX}=OFF \
    -DENABLE_{CAT,CPIO,TAR,TEST,WERROR}=OFF "${iconv[@]}"
  ninja archive_static
  archive archive
  cp "$source"/libarchive/archive{,_entry}.h "$prefix/include"
  sed -i '1i #define LIBARCHIVE_STATIC' "$prefix"/include/archive{,_entry}.h
}

# Only the checksums.
build_libisal() {
  local crc=$source/crc
  compile -I"$source/include" -- "$crc"/crc{,64}_base.c
  case $target in
    *-x86_64)
      printf '%s\0' "$crc"/*.asm | xargs -0 -P "$(nproc)" -I{} sh -c 'nasm "$@" -o "${1##*/}.o"' - {} \
        -f "$([[ $system == Windows ]] && echo win64 || echo elf64)" -I"$source/include/" -I"$crc/" \
        -DHAVE_AS_KNOWS_AVX512 -DAS_FEATURE_LEVEL=10 ;;
    linux-aarch64)
      compile -I"$source/include" -- "$crc"/aarch64/*.c
      compile -I"$source/include" -D__ASSEMBLY__ -- "$crc"/aarch64/*.S ;;
    *) compile -I"$source/include" -- "$crc/crc_base_aliases.c" ;;
  esac
  archive isal
  install -D -t "$prefix/include/isa-l" "$source/include/crc.h"
  describe_module libisal isal
}

# Only SHA-1 and SHA-256, with their assembly and the test of the CPU that chooses among it.
build_openssl() {
  local -A platform=([linux-x86_64]=linux-x86_64 [linux-aarch64]=linux-aarch64
    [windows-x86_64]=mingw64 [macos-arm64]=darwin64-arm64)
  CC=${tools}gcc "$source/Configure" "${platform[$target]}" no-shared no-tests "${flags[@]}"
  make -j "$(nproc)" build_generated
  grep -oE 'crypto/(sha/)?libcrypto-lib-(sha1dgst|sha256|sha(1|256)-(x86_64|armv8)|\w*cpuid|armcap|ctype)\.o(bj)?\b' \
    Makefile | sort -u | xargs make -j "$(nproc)"
  archive crypto
  install -D -m 644 -t "$prefix/include/openssl" {"$source",.}/include/openssl/*.h
}

build_pcre2() {
  configure -DPCRE2_SUPPORT_JIT=ON -DPCRE2_BUILD_{PCRE2GREP,TESTS}=OFF -DPCRE2_SUPPORT_LIB{BZ2,Z}=OFF
  ninja pcre2-8-static
  archive pcre2-8
  cp pcre2.h "$prefix/include"
  describe_module libpcre2-8 pcre2-8 -DPCRE2_STATIC
}

build_yaml-cpp() {
  compile -std=c++17 -include cstdint -DYAML_CPP_STATIC_DEFINE -I"$source/include" -- "$source"/src/*.cpp
  archive yaml-cpp
  cp -r "$source/include/yaml-cpp" "$prefix/include"
  describe_module yaml-cpp yaml-cpp -DYAML_CPP_STATIC_DEFINE
}

# Without its trainer and tools.
build_sentencepiece() {
  sed "s/@PROJECT_VERSION@/$version/; s/@PROJECT_NAME@/sentencepiece/" "$source/config.h.in" >config.h
  compile -std=c++17 -O3 -include cstdint -DHAVE_PTHREAD=1 -D_USE_INTERNAL_STRING_VIEW -I. \
    -I"$source"/{.,src,src/builtin_pb,third_party,third_party/protobuf-lite} -- \
    "$source"/src/{{bpe,char,unigram,word}_model,model_{factory,interface},builtin_pb/*}.cc \
    "$source"/src/{error,filesystem,normalizer,sentencepiece_processor,util}.cc \
    "$source"/third_party/{protobuf-lite/*,absl/flags/flag}.cc
  archive sentencepiece
  cp "$source/src/sentencepiece_processor.h" "$prefix/include"
  describe_module sentencepiece sentencepiece
}

# Makes these take the path of any other Unix: Zig has none of Apple's frameworks, and zlib mistakes
# macOS for Mac OS 9. The edits touch only code for Apple, so the other targets can share the source.
patch_for_macos() {
  case $package in
    abseil)
      # Debian's patches link libatomic, in a way that only GNU's linker knows.
      local options=$source/absl/copts/AbseilConfigureCopts.cmake
      grep -qx 'if(APPLE) # No libatomic.' "$options" ||
        printf '%s\n' 'if(APPLE) # No libatomic.' 'set(ABSL_DEFAULT_LINKOPTS "")' 'endif()' >>"$options"
      sed -i 's/defined(__APPLE__)/0/' "$source/absl/time/internal/cctz/src/time_zone_lookup.cc"
      sed -i '/PLATFORM_ID:Darwin.*CoreFoundation/d' "$source/absl/time/CMakeLists.txt" ;;
    zlib) sed -i 's/ || defined(TARGET_OS_MAC)//' "$source/zutil.h" ;;
    libarchive) sed -i 's/^#ifdef __APPLE__/#if 0/' "$source"/libarchive/archive_{cryptor,hmac}_private.h ;;
  esac
}
