# The licence texts of what is compiled into a wheel. Source sources.sh and wheels.sh first.

# Prints the comment that a header starts with.
first_comment() { sed '/\*\//q' "$1"; }

# collect_licenses FOLDER fills it with one folder of texts for each component, after use_wheels.
collect_licenses() (
  local packages=("$release_cache"/tools/lib/python*/site-packages) package
  rm -rf "$1" && mkdir "$1"
  # Not the whole folder, which keeps the texts of libraries that have left the table.
  while read -r package _; do cp -r "$prefix/licenses/$package" "$1"; done < <(dependency_table)
  cp release/dependencies.txt "$1/SOURCES.txt"
  cd "$1"
  [[ $system == Linux ]] || rm -r liburing

  mkdir nanobind robin-map gcc-runtime
  cp "${packages[0]}"/nanobind-*.dist-info/licenses/LICENSE nanobind
  first_comment "${packages[0]}/nanobind/ext/robin_map/include/tsl/robin_map.h" >robin-map/LICENSE
  cp /usr/share/common-licenses/GPL-3 "${tools%/bin/*}/share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION" gcc-runtime
  if [[ $system == Windows ]]; then # Its start-up code and winpthreads are linked in too.
    need_packages mingw-w64-common
    mkdir mingw-w64 && cp /usr/share/doc/mingw-w64-common/copyright mingw-w64
  fi

  # Of these two, only headers are used.
  if has_extra onnxruntime; then
    mkdir onnxruntime && cp "${packages[0]}/onnxruntime/LICENSE" onnxruntime
  fi
  if has_extra cuda; then
    mkdir cuda && first_comment "$(find -L "$cuda_home" -name cuda.h -print -quit)" >cuda/NOTICE
  fi
)
