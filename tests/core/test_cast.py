"""Each cast variant against NumPy. With --all-floats, on every float32; otherwise on a sample."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from support.paths import BIN, ROOT
from support.records import canonical_halves

BLOCK = 1 << 20
ALL_VARIANTS = ["avx512", "f16c", "neon", "portable"]


def program_for(variant, folder):
    """The command that runs a variant: here, or for Arm under emulation."""
    if variant in subprocess.check_output([BIN / "cast_range"], text=True).split():
        return [BIN / "cast_range"]
    compiler, emulator = map(shutil.which, ["aarch64-linux-gnu-g++", "qemu-aarch64"])
    if variant != "neon" or not (compiler and emulator):
        pytest.skip(f"this CPU does not run {variant}")
    eigen = subprocess.check_output(["pkg-config", "--cflags", "eigen3"], text=True).split()
    sources = [ROOT / "tests/tools/cast_range.cc", ROOT / "core/cast/half_variants.cc"]
    flags = ["-std=c++20", "-O2", "-static", f"-I{ROOT}", *eigen]
    subprocess.run([compiler, *flags, *sources, "-o", folder / "cast_range"], check=True)
    return [emulator, folder / "cast_range"]


@pytest.mark.parametrize("variant", ALL_VARIANTS)
def test_variant_equals_numpy(variant, pytestconfig, tmp_path):
    # An odd step reaches every exponent and every pattern of the bits that rounding looks at.
    step, count = (1, 1 << 32) if pytestconfig.getoption("all_floats") else (509, 1 << 23)
    with subprocess.Popen(
        [*program_for(variant, tmp_path), "0", str(step), str(count)],
        stdout=subprocess.PIPE,
        env={**os.environ, "LOADCOMBINE_CAST": variant},
    ) as process:
        assert process.stdout.readline().decode().strip() == variant
        for first in range(0, count, BLOCK):
            bits = (np.arange(BLOCK, dtype=np.uint32) + np.uint32(first)) * np.uint32(step)
            with np.errstate(all="ignore"):
                expected = canonical_halves(bits.view(np.float32).astype(np.float16))
            found = canonical_halves(np.frombuffer(process.stdout.read(2 * BLOCK), np.float16))
            assert np.array_equal(found, expected), f"input {bits[found != expected][0]:#x}"
