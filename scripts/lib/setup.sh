# What the scripts share. Sourcing this moves to the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

say() { printf '==> %s\n' "$*" >&2; }

# The one from environment.yml, which takes the place of Debian's packages.
in_conda_environment() { [[ -n ${CONDA_PREFIX:-} && -d $CONDA_PREFIX/include/absl ]]; }

# unpack_package NAME FOLDER puts a Debian package's files there, which needs no root.
unpack_package() (
  local lists=$PWD/.cache/apt
  local own_lists=(-qq -o "Dir::State::Lists=$lists" -o "Dir::Cache=$lists")
  mkdir -p "$2" "$lists/partial" && cd "$2" && {
    apt-get download -qq "$1" ||
      { apt-get "${own_lists[@]}" update && apt-get "${own_lists[@]}" download "$1"; }
  } 2>/dev/null && dpkg-deb -x ./*.deb .
)

# Installs those of the named Debian packages that are missing. Where it may not, it says what is
# missing and goes on: the same things may be there from another source.
need_packages() {
  ! in_conda_environment || return 0
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian or Ubuntu. Make sure that you have your system's: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! { sudo -n true 2>/dev/null || { [[ -t 0 ]] && command -v sudo >/dev/null && sudo -v; }; }; then
      say "Missing, and only root can install them: apt-get install ${missing[*]}"
      return
    fi
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_build_tools() {
  need_packages g++ cmake ninja-build pkg-config libabsl-dev libeigen3-dev libutf8proc-dev \
    libsimdjson-dev libprotozero-dev libxxhash-dev libarchive-dev zlib1g-dev libcli11-dev \
    liburing-dev libpcre2-dev libsentencepiece-dev libyaml-cpp-dev libgtest-dev libgmock-dev \
    libbenchmark-dev
  ! in_conda_environment || need_protozero
}

# Only headers, which not every mirror of conda-forge has.
need_protozero() {
  local folder=$PWD/.cache/protozero
  [[ -d $CONDA_PREFIX/include/protozero || -n ${CMAKE_INCLUDE_PATH:-} ]] && return
  [[ -d $folder/usr/include/protozero ]] || unpack_package libprotozero-dev "$folder" ||
    { say "Get protozero's headers, and set CMAKE_INCLUDE_PATH to their folder" && return 1; }
  export CMAKE_INCLUDE_PATH=$folder/usr/include
}

# For the NEON cast, on a machine that is no Arm.
need_arm_tools() { [[ $(uname -m) == aarch64 ]] || need_packages g++-aarch64-linux-gnu qemu-user; }

# need_python NAME [PIP OPTION...] installs scripts/requirements/NAME.txt into the environment
# $venv, unless nothing there has changed since the last time. Fails if it cannot.
venv=$PWD/.cache/venv
need_python() {
  local name=$1 wanted
  shift
  wanted=$(cat scripts/requirements/*.txt | cksum)
  [[ $(cat "$venv/$name.installed" 2>/dev/null) == "$wanted" ]] && return
  need_packages python3 python3-dev python3-venv libgomp1
  say "Installing Python packages: $name"
  { [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"; } &&
    "$venv/bin/pip" install --quiet "$@" -r "scripts/requirements/$name.txt" &&
    echo "$wanted" >"$venv/$name.installed"
}

# Makes sure that CMake finds nvcc.
need_cuda() {
  if command -v nvcc >/dev/null || [[ -x ${CUDA_HOME:-/usr/local/cuda}/bin/nvcc ]]; then return; fi
  need_python cuda
  CUDA_HOME=$(echo "$venv"/lib/python*/site-packages/nvidia/cu13)
  export CUDA_HOME
}

# need_conda NAME PACKAGE... installs from conda-forge into .cache/NAME. What comes from there is
# optional, so without micromamba this only says so.
need_conda() {
  local prefix=$PWD/.cache/$1
  shift
  [[ -f $prefix/installed ]] && return
  if ! command -v micromamba >/dev/null; then
    say "There is no micromamba, so going on without: $*"
    return
  fi
  say "Installing $*"
  micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@" >&2
  touch "$prefix/installed"
}

# Debian's fortunes in four languages. The tests that read them are skipped where they cannot be had.
need_prose() {
  local folder=$PWD/.cache/prose language
  [[ -f $folder/complete ]] && return
  say "Fetching prose"
  for language in en de ru zh; do
    local package=fortunes-$language
    unpack_package "${package%-en}" "$folder/$language" ||
      { say "Could not fetch ${package%-en}, so going on without prose" && return; }
  done
  touch "$folder/complete"
}

# Installs the wheel from scripts/wheel into $venv.
install_wheel() {
  "$venv/bin/pip" install --quiet --force-reinstall --no-deps dist/*.whl
  in_conda_environment || return 0
  # Paddle would load the system's, which can be absent, or too old for what conda's compiler built.
  export LD_PRELOAD=$CONDA_PREFIX/lib/libstdc++.so.6:$CONDA_PREFIX/lib/libgomp.so.1
}

# Sets $bert to the prefix of a BERT-base-sized model that Paddle exported.
need_bert() {
  bert=.cache/bert/inference
  [[ -f .cache/bert/complete ]] && return
  say "Exporting a BERT-base-sized model with Paddle"
  PYTHONPATH=bench "$venv/bin/python" -m compare.exports.bert "$bert" 2>.cache/export.log ||
    { cat .cache/export.log >&2 && return 1; }
  touch .cache/bert/complete
}

# Has scripts/build and scripts/test use build-checked: one build by Clang that serves the
# sanitizers, the fuzzers and the coverage count.
use_checked_build() {
  need_packages clang libclang-rt-dev llvm
  need_cuda
  profiles=$PWD/build-checked/profiles
  export LOADCOMBINE_BUILD=build-checked CXX=clang++
  # Up to LLVM 16, the leak check can crash on the thread-locals of a library that was dlopened.
  export ASAN_OPTIONS=intercept_tls_get_addr=0${ASAN_OPTIONS:+:$ASAN_OPTIONS}
  export CXXFLAGS="-O1 -gline-tables-only -fprofile-instr-generate=$profiles/%2m.profraw -fprofile-update=atomic -fcoverage-mapping"
  export CMAKE_ARGS="-DCMAKE_BUILD_TYPE=None -DLOADCOMBINE_BUILD_BENCHMARKS=OFF"
  CMAKE_ARGS+=" -DLOADCOMBINE_CUDA=ON -DLOADCOMBINE_SANITIZE=address,undefined,fuzzer-no-link"
}
