"""Each cast variant against ml_dtypes and NumPy, on every input of a type of 8 or 16 bits.

Wider types are sampled. With --all-floats, every float32 is tried.
"""

import contextlib
import fcntl
import os
import shutil
import subprocess

import numpy as np
import pytest
from support.paths import BIN, ROOT
from support.records import CODES, numpy_dtype

ALL_VARIANTS = ["avx512", "f16c", "neon", "portable"]
# The quiet NaN with no payload, which is what ml_dtypes gives. NumPy keeps part of the payload.
QUIET_NAN = {"float16": 0x7E00, "float32": 0x7FC0 << 16, "float64": 0x7FF8 << 48}
TYPES = [*QUIET_NAN, "bfloat16", "float8_e4m3fn", "float8_e5m2"]
# ml_dtypes rounds a float64 twice. cast_test.cc has those pairs.
PAIRS = [(a, b) for a in TYPES for b in TYPES if a != b and (a != "float64" or b in QUIET_NAN)]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The command that runs each variant: here, or for Arm under emulation."""
    native = subprocess.check_output([BIN / "cast_range"], text=True).split()
    commands = {variant: [BIN / "cast_range"] for variant in native}
    compiler, emulator = map(shutil.which, ["aarch64-linux-gnu-g++", "qemu-aarch64"])
    if "neon" not in commands and compiler and emulator:
        program = tmp_path_factory.mktemp("arm") / "cast_range"
        sources = [ROOT / "tests/tools/cast_range.cc", ROOT / "core/cast/variants.cc"]
        flags = ["-std=c++20", "-O2", "-static", f"-I{ROOT}", f"-I{ROOT}/core/include"]
        subprocess.run([compiler, *flags, *sources, "-o", program], check=True)
        commands["neon"] = [emulator, program]
    return commands


def bits_of(values):
    return values.view(f"u{values.itemsize}")


def reference(values, target):
    """The bits that `values` are cast to, and how many of them overflow."""
    dtype = numpy_dtype(target)
    values = values.astype(np.float32) if values.itemsize < 4 else values
    with np.errstate(all="ignore"):
        results = values.astype(dtype)
        is_nan = np.isnan(values)
        could_overflow = ~is_nan if target == "float8_e4m3fn" else np.isfinite(values)
        overflows = np.count_nonzero(could_overflow & ~np.isfinite(results))

    bits = bits_of(results)
    if target in QUIET_NAN and is_nan.any():
        sign = np.signbit(values[is_nan]).astype(bits.dtype) << (8 * bits.itemsize - 1)
        bits[is_nan] = sign | QUIET_NAN[target]
    return bits, overflows


def reference_of_neighbours(values, target):
    """For consecutive values of one sign and exponent.

    NumPy takes a hundred times longer over a float16 that overflows or underflows. Rounding is
    monotonic, so where it gives the same for the first value and the last, that holds for all.
    """
    if target == "float16" and np.isfinite(values[0]):
        ends, overflows = reference(values[[0, -1]], target)
        if ends[0] == ends[1]:
            return np.full(len(values), ends[0]), overflows // 2 * len(values)
    return reference(values, target)


def start(stack, command, variant):
    process = stack.enter_context(
        subprocess.Popen(
            command, stdout=subprocess.PIPE, env={**os.environ, "LOADCOMBINE_CAST": variant}
        )
    )
    with contextlib.suppress(AttributeError, OSError):  # So that it works a few blocks ahead.
        fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)
    assert process.stdout.readline().decode().strip() == variant
    return process.stdout


@pytest.mark.parametrize("variant", ALL_VARIANTS)
def test_a_variant_is_among_those_compared(variant, programs):
    if variant not in programs:
        pytest.skip(f"this CPU does not run {variant}")
    assert variant in subprocess.check_output(programs[variant], text=True).split()


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_every_variant_equals_the_reference(source, target, programs, pytestconfig):
    dtypes = [numpy_dtype(name) for name in (source, target)]
    width = 8 * dtypes[0].itemsize
    if width <= 16 or (width == 32 and pytestconfig.getoption("all_floats")):
        step, count = 1, 1 << width
    else:  # An odd step reaches every exponent, and every pattern of the bits that are rounded off.
        step, count = (4093 if width == 32 else 0x9E3779B97F4A7C15), 1 << 20
    block = min(count, 1 << 17)
    expect = reference_of_neighbours if count == 1 << 32 else reference

    types = [f"{CODES[dtype.name]}:{dtype.itemsize}" for dtype in dtypes]
    arguments = [*types, str(step), str(count), str(block)]
    unsigned = np.dtype(f"u{width // 8}").type
    patterns = np.arange(block, dtype=unsigned) * unsigned(step)
    with contextlib.ExitStack() as stack:
        outputs = {name: start(stack, [*run, *arguments], name) for name, run in programs.items()}
        for _ in range(count // block):
            expected, overflows = expect(patterns.view(dtypes[0]), target)
            for variant, output in outputs.items():
                found = np.frombuffer(output.read(expected.nbytes), expected.dtype)
                assert np.array_equal(found, expected), (
                    f"{variant}: input {patterns[found != expected][0]:#x}"
                )
                assert int.from_bytes(output.read(8), "little") == overflows, variant
            patterns += unsigned(step * block % (1 << width))
