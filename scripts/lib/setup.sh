# Functions that the scripts share. Sourcing this file changes to the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

say() { printf '==> %s\n' "$*" >&2; }

usage() {
  say "usage: $*"
  exit 2
}

# Makes this script, and those that it runs, build with a preset of CMakePresets.json.
use_preset() {
  export LOADCOMBINE_PRESET=$1 LOADCOMBINE_BUILD=build-$1
  [[ $1 != release ]] || LOADCOMBINE_BUILD=build
}
[[ -z ${LOADCOMBINE_PRESET:-} || -n ${LOADCOMBINE_BUILD:-} ]] || use_preset "$LOADCOMBINE_PRESET"

# True in the environment of environment.yml, which replaces Debian's packages.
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

# unpack_source NAME FOLDER puts the upstream source of a Debian source package there. It uses its
# own copy of the system's apt sources, so it needs no root and no deb-src line.
unpack_source() (
  local apt=$PWD/.cache/apt-source folder=$PWD/$2
  local own_lists=(-qq -o "Dir::State::Lists=$apt" -o "Dir::Cache=$apt"
    -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/parts")
  mkdir -p "$apt"/{partial,parts} "$folder" && cd "$apt" || exit
  sed -n 's/^deb /deb-src /p' /etc/apt/sources.list >sources.list 2>/dev/null || true
  sed 's/^Types:.*/Types: deb-src/' /etc/apt/sources.list.d/{debian,ubuntu}.sources \
    >parts/system.sources 2>/dev/null || true
  rm -f "$1"_*
  { apt-get "${own_lists[@]}" update && apt-get "${own_lists[@]}" source --download-only "$1"; } 2>/dev/null &&
    tar -xf "$1"_*.orig.tar.?z --strip-components=1 -C "$folder"
)

# Installs the named Debian packages that are missing. Without root it lists them and continues,
# because the same software may have been installed in another way.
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
  local packages
  read -ra packages <<<"$(awk '!/^#/ && $2 != "PYTHON" { printf "%s ", $3 }' cmake/packages.txt | tr , ' ')"
  need_packages "${packages[@]}"
  ! in_conda_environment || need_protozero
}

# protozero is header-only, and some mirrors of conda-forge lack it.
need_protozero() {
  local folder=$PWD/.cache/protozero
  [[ -d $CONDA_PREFIX/include/protozero || -n ${CMAKE_INCLUDE_PATH:-} ]] && return
  [[ -d $folder/usr/include/protozero ]] || unpack_package libprotozero-dev "$folder" ||
    { say "Get protozero's headers, and set CMAKE_INCLUDE_PATH to their folder" && return 1; }
  export CMAKE_INCLUDE_PATH=$folder/usr/include
}

# Prints the definitions in cmake/Windows.cmake as -D flags.
windows_definitions() {
  sed -n '/^add_compile_definitions($/ { n; s/)$//; s/ \+/ -D/gp }' cmake/Windows.cmake
}

# A cross compiler and an emulator, to test the NEON cast on other CPUs.
need_arm_tools() { [[ $(uname -m) == aarch64 ]] || need_packages g++-aarch64-linux-gnu qemu-user; }

# What the static libarchive in a wheel links to.
need_static_libarchive() { need_packages libbz2-dev liblzma-dev libzstd-dev nettle-dev; }

# The OpenCL example's headers, and a driver that runs it on the CPU.
need_opencl() { need_packages ocl-icd-opencl-dev pocl-opencl-icd; }

# Prints scripts/requirements/NAME.txt and the files that it includes with -r.
requirements() {
  local file=scripts/requirements/$1.txt included
  cat "$file"
  for included in $(sed -n 's/^-r \(.*\)\.txt$/\1/p' "$file"); do requirements "$included"; done
}

# need_python NAME [PIP OPTION...] installs scripts/requirements/NAME.txt into the environment
# $venv, unless those requirements are unchanged since the last time. Fails if it cannot.
venv=$PWD/.cache/venv
need_python() {
  local name=$1 wanted
  shift
  wanted=$(requirements "$name" | cksum)
  [[ $(cat "$venv/$name.installed" 2>/dev/null) == "$wanted" ]] && return
  need_packages python3 python3-dev python3-venv libgomp1
  say "Installing Python packages: $name"
  { [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"; } &&
    "$venv/bin/pip" install --quiet "$@" -r "scripts/requirements/$name.txt" &&
    echo "$wanted" >"$venv/$name.installed"
}

# version_of PYTHON prints it as 3.11.
version_of() { "$1" -c 'import sysconfig; print(sysconfig.get_python_version())'; }

# Makes sure that CMake finds nvcc.
need_cuda() {
  if command -v nvcc >/dev/null || [[ -x ${CUDA_HOME:-/usr/local/cuda}/bin/nvcc ]]; then return; fi
  need_python cuda
  CUDA_HOME=$(echo "$venv"/lib/python*/site-packages/nvidia/cu13)
  export CUDA_HOME
}

# need_conda NAME PACKAGE... installs from conda-forge into .cache/NAME. These packages are
# optional, so without micromamba it prints a notice and succeeds.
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

# PyTorch for the CPU in .cache/torch, on the version of Python that $venv has.
need_torch() { need_conda torch "python=$(version_of "$venv/bin/python")" pytorch-cpu numpy pip; }

# ONNX Runtime's headers in .cache/onnxruntime, for the op.
need_onnxruntime() { need_conda onnxruntime --no-deps 'onnxruntime-cpp=*=*cpu'; }

# The S3 server and the FUSE library of tests/support/network. What lacks one of them is skipped.
need_stores() {
  need_packages fuse3 libfuse3-dev
  need_conda seaweedfs seaweedfs
}

# Debian's fortunes in four languages. If the download fails, the tests that read them are skipped.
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
  "$venv/bin/pip" install --quiet --force-reinstall --no-deps dist/*-linux_*.whl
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

# Selects the one build that serves the sanitizers, the fuzzers and the coverage count.
use_checked_build() {
  need_packages clang libclang-rt-dev llvm
  need_cuda
  use_preset checked
  export CMAKE_ARGS=-DLOADCOMBINE_CUDA=ON
  # Up to LLVM 16, the leak check can crash on the thread-locals of a library that was dlopened.
  export ASAN_OPTIONS=intercept_tls_get_addr=0${ASAN_OPTIONS:+:$ASAN_OPTIONS}
}
