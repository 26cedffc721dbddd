# What the wheels of each target are. Source release/targets.sh first.
wheel_targets=(linux-x86_64 linux-aarch64 windows-x86_64)
pythons=(3.10 3.11 3.12)
stable_abi=3.12 # This one's wheel serves every later Python too.
newest_python=3.14

# use_wheels TARGET does what use_target does, and sets:
#   platform_tag     for the wheel's name
#   conda_platform   where its Pythons come from
#   soabi            the middle of a module's file name, with XY for the Python's version
#   link_flags
#   extras           those of cuda, onnxruntime and plugins that it has
use_wheels() {
  use_target "$1"
  case $target in
    linux-*)
      platform_tag=manylinux_2_28_$processor conda_platform=linux-${processor#x86_}
      soabi=cpython-XY-$processor-linux-gnu extras=
      # libgcc stays shared, because a process must have one unwinder. manylinux allows it.
      link_flags="-static-libstdc++ -Wl,--gc-sections,--as-needed,-O1,-z,noexecstack,-z,defs"
      [[ $processor != x86_64 ]] || extras="cuda onnxruntime plugins"
      ;;
    windows-x86_64)
      platform_tag=win_amd64 conda_platform=win-64 soabi=cpXY-win_amd64 extras=
      link_flags=-Wl,--gc-sections,--no-insert-timestamp
      ;;
    *) say "There are no wheels for $target" && return 2 ;;
  esac
}

# Windows has only the wheel for the stable ABI.
has_wheel() { [[ $system != Windows || $1 == "$stable_abi" ]]; }

has_extra() { [[ " $extras " == *" $1 "* ]]; }

# need_target_python VERSION installs conda-forge's for the target, and sets $python_home.
need_target_python() {
  python_home=$release_cache/python/$target-$1
  CONDA_OVERRIDE_GLIBC=2.28 need_conda "release/python/$target-$1" --platform "$conda_platform" \
    --no-pyc "python=$1"
}

# wheel_tag VERSION prints the tag of that Python's wheel.
wheel_tag() {
  local abi=cp${1/./}
  [[ $1 != "$stable_abi" ]] || abi=abi3
  echo "cp${1/./}-$abi-$platform_tag"
}

# The build back end and the auditors, in an environment of their own.
need_release_tools() {
  release_tools=$release_cache/tools/bin
  venv=$release_cache/tools need_python release
}

# find_wheel VERSION sets $wheel to the target's wheel in dist/ for that Python, or fails.
find_wheel() {
  local built_for
  built_for=$(printf '%s\n' "$1" "$stable_abi" | sort -V | head -n 1)
  wheel=$(compgen -G "$PWD/dist/*-$(wheel_tag "$built_for").whl") ||
    { say "There is no wheel for Python $1 on $target. Run release/build-wheels" && return 1; }
}
