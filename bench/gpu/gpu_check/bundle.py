"""The unpacked bundle, and the driver that its programs will find."""

import ctypes
import importlib.util
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BENCH = ROOT / "bin/gpu_bench"
COMMAND = ROOT / "bin/loadcombine"
TESTS = ROOT / "bin/cuda_tests"
NO_GPU = 77  # The status that test harnesses read as skipped.


def site(name: str) -> Path:
    """A folder of installed Python packages."""
    return ROOT / "site" / name


def joined(*paths: Path | str | None) -> str:
    return os.pathsep.join(str(path) for path in paths if path)


def native_environment() -> dict[str, str]:
    """Only our programs get our libraries, which could be too old for the machine's own."""
    libraries = joined(ROOT / "lib", os.environ.get("LD_LIBRARY_PATH"))
    return {**os.environ, "LD_LIBRARY_PATH": libraries, "LOADCOMBINE_REQUIRE_GPU": "1"}


def probe_gpu() -> tuple[int, str]:
    """The status of a program that only opens the GPU, and its error output."""
    try:
        run = subprocess.run(
            [BENCH], env=native_environment(), capture_output=True, text=True, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return 1, str(error)
    return run.returncode, run.stderr.strip()


def hold_driver() -> bool:
    """Returns whether it is the simulated one. While this process has the driver open, the GPU
    stays initialised, which saves each later process seconds where persistence mode is off."""
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuInit(0)
    return hasattr(driver, "simulated_cuda_controls")


def missing_for_python(modules: Iterable[str]) -> str | None:
    """Why the parts that need our wheel and these modules cannot run, if they cannot."""
    if not site("loadcombine").is_dir():
        return "this bundle has no Python packages"
    absent = [name for name in modules if not importlib.util.find_spec(name)]
    return f"this Python lacks {' and '.join(absent)}" if absent else None


def expose_cuda_runtime(folder: Path) -> None:
    """fastsafetensors opens libcudart.so, a name that the package which PyTorch uses lacks."""
    spec = importlib.util.find_spec("nvidia")
    for place in (spec and spec.submodule_search_locations) or ():
        for library in sorted(Path(place).glob("*/lib/libcudart.so.*"), reverse=True):
            folder.mkdir()
            (folder / "libcudart.so").symlink_to(library)
            os.environ["LD_LIBRARY_PATH"] = joined(folder, os.environ.get("LD_LIBRARY_PATH"))
            return
