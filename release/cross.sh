# Builds the project for another system. Source scripts/lib/setup.sh and release/targets.sh first.

# cross_configure [CMAKE ARGUMENT...] configures build-$target after use_target, and sets $build.
cross_configure() {
  need_packages ccache
  export CCACHE_DIR=$PWD/.cache/ccache CCACHE_BASEDIR=$PWD
  release/build-dependencies "$target"
  build=build-$target
  cmake -S . -B "$build" -G Ninja --log-level=WARNING --toolchain "$prefix/toolchain.cmake" \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_{C,CXX}_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_SCAN_FOR_MODULES=OFF \
    -DLOADCOMBINE_CUDA=OFF -DLOADCOMBINE_BUILD_BENCHMARKS=OFF "$@" >&2
}
