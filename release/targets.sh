# The systems that a release is built for, and their compilers. Source scripts/lib/setup.sh first.
targets=(linux-x86_64 linux-aarch64 windows-x86_64 macos-arm64)

mkdir -p .cache/release
release_cache=$(realpath .cache/release)

# use_target TARGET installs its compiler, and sets:
#   target, system, processor   the last two as CMake names them
#   tools                       what the names of its gcc, g++, ar and ranlib start with
#   prefix                      the folder of its dependencies and its toolchain.cmake
use_target() {
  target=$1 prefix=$release_cache/$1
  case $target in
    linux-x86_64) system=Linux processor=x86_64 && use_conda_gcc linux-64 ;;
    linux-aarch64) system=Linux processor=aarch64 && use_conda_gcc linux-aarch64 ;;
    windows-x86_64) system=Windows processor=AMD64 && use_mingw ;;
    macos-arm64) system=Darwin processor=arm64 && use_zig aarch64-macos.13.3 ;;
    *) say "There is no target $target. There are: ${targets[*]}" && return 2 ;;
  esac
  mkdir -p "$prefix"/{include,lib/pkgconfig}
  write_if_changed "$prefix/toolchain.cmake" <<EOF
set(CMAKE_SYSTEM_NAME $system)
set(CMAKE_SYSTEM_PROCESSOR $processor)
set(CMAKE_C_COMPILER "${tools}gcc")
set(CMAKE_CXX_COMPILER "${tools}g++")
set(CMAKE_AR "${tools}ar" CACHE FILEPATH "")
set(CMAKE_RANLIB "${tools}ranlib" CACHE FILEPATH "")

# Libraries and headers come from this folder, and never from the machine that builds.
list(APPEND CMAKE_FIND_ROOT_PATH "$prefix")
list(APPEND CMAKE_PREFIX_PATH "$prefix")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_LIBDIR} "$prefix/lib/pkgconfig")
set(ENV{PKG_CONFIG_PATH} "")
EOF
}

use_ccache() {
  need_packages ccache
  export CCACHE_BASEDIR=$PWD CCACHE_DIR=$PWD/.cache/ccache
}

# Copies standard input to a file. An unchanged file keeps its time, so that nothing is rebuilt.
write_if_changed() {
  local text
  text=$(cat)
  [[ -f $1 && $(<"$1") == "$text" ]] || echo "$text" >"$1"
}

# GCC 14 with the headers and libraries of glibc 2.28.
use_conda_gcc() {
  need_conda "release/gcc-$processor" "gxx_impl_$1=14" "sysroot_$1=2.28"
  tools=$release_cache/gcc-$processor/bin/$processor-conda-linux-gnu-
  [[ -x ${tools}g++ ]] || { say "The compiler for $target comes from conda-forge" && return 1; }
  # It would add its own folder to every run path.
  local specs=("$release_cache/gcc-$processor"/lib/gcc/*/*/specs)
  ! grep -q -- '-rpath /' "${specs[@]}" || sed -i 's|-rpath /[^ }]*||' "${specs[@]}"
}

# GCC 14 for the Universal C Runtime, which Python uses too. Debian 12's mingw-w64 has the older
# runtime, and a libstdc++ that garbles a path made from UTF-8.
use_mingw() {
  need_conda release/gcc-windows gxx_impl_win-64=14
  tools=$release_cache/gcc-windows/bin/x86_64-w64-mingw32-
  [[ -x ${tools}g++ ]] || { say "The compiler for $target comes from conda-forge" && return 1; }
}

# Zig's tools are subcommands, and CMake wants a program for each. Nothing here can run what Zig
# builds, so it is neither optimised nor, as Zig would then have it, sanitized.
use_zig() {
  venv=$release_cache/zig need_python zig --no-compile
  local zig tool quick="-target $1 \"\$@\" -O0 -g0 -fno-sanitize=undefined"
  zig=$(realpath "$release_cache"/zig/lib/python*/site-packages/ziglang/zig)
  tools=$release_cache/zig/$1-
  for tool in "gcc:cc $quick" "g++:c++ $quick" 'ar:ar "$@"' 'ranlib:ranlib "$@"'; do
    printf '#!/bin/sh\nZIG_GLOBAL_CACHE_DIR="%s" exec "%s" %s\n' "$release_cache/zig/cache" "$zig" \
      "${tool#*:}" | write_if_changed "$tools${tool%%:*}"
  done
  chmod +x "$tools"{gcc,g++,ar,ranlib}
}
