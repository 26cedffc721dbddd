# Builds the project for another system. Source scripts/lib/setup.sh and release/targets.sh first.

# cross_configure [CMAKE ARGUMENT...] configures build-$target after use_target, and sets $build.
cross_configure() {
  use_ccache
  release/build-dependencies "$target"
  build=build-$target
  cmake -S . -B "$build" -G Ninja --log-level=WARNING --toolchain "$prefix/toolchain.cmake" \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_{C,CXX}_COMPILER_LAUNCHER=ccache \
    -DLOADCOMBINE_CUDA=OFF -DLOADCOMBINE_BUILD_BENCHMARKS=OFF "$@" >&2
}

# GoogleTest is not in a release, so it has a prefix of its own.
need_googletest() {
  googletest=$release_cache/googletest-$target
  [[ -d $googletest/lib/cmake/GTest ]] && return
  need_packages googletest cmake ninja-build
  say "Building GoogleTest for $target"
  cmake -S /usr/src/googletest -B "$googletest/build" -G Ninja --log-level=WARNING \
    --toolchain "$prefix/toolchain.cmake" --install-prefix "$googletest" -DCMAKE_INSTALL_LIBDIR=lib
  cmake --build "$googletest/build" --target install >/dev/null
}
