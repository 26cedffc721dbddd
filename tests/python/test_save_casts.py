"""save's casts, and what it copies. Expected values are those of ml_dtypes and NumPy."""

import re
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from support.records import Tensor

import loadcombine

FILES = ["w.pdiparams", "w.safetensors", "w.pdparams"]
RANDOM = np.random.default_rng(5)
TENSORS = {
    "fc.weight": RANDOM.normal(size=(70, 90)).astype(np.float32),
    "half": RANDOM.normal(size=33).astype(np.float16),
    "ids": np.arange(5),
    "norm.scale": RANDOM.normal(size=7).astype(np.float32),
}


def contents(tensors):
    return {name: Tensor.of(value) for name, value in tensors.items()}


def cast(names, dtype):
    return {
        name: value.astype(dtype) if name in names else value for name, value in TENSORS.items()
    }


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("dtype", ["bfloat16", ml_dtypes.bfloat16, np.dtype("float64")])
def test_floating_tensors_are_cast_unless_they_are_kept(file, dtype, tmp_path):
    loadcombine.save(TENSORS, tmp_path / file, dtype=dtype, keep_dtype="norm*")
    expected = cast(["fc.weight", "half"], dtype)
    assert contents(loadcombine.load(tmp_path / file)) == contents(expected)


def test_a_plain_file_keeps_tensors_from_fp16_by_the_callers_names(tmp_path):
    loadcombine.save(TENSORS, tmp_path / "w", indexed=False, fp16=True, keep_dtype=["fc.weight"])
    found = contents(loadcombine.load(tmp_path / "w"))
    assert [*found.values()] == [*contents(cast(["norm.scale"], np.float16)).values()]


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dtype": "int8"}, ValueError, "floating type, not int8"),
        ({"dtype": "bfloat16", "fp16": True}, ValueError, "cannot both"),
        ({"keep_dtype": "norm*"}, ValueError, "needs a dtype"),
        ({"dtype": "bfloat16", "keep_dtype": "nrom*"}, loadcombine.Error, "no record matches"),
    ],
)
def test_a_mistaken_cast_writes_nothing(file, options, error, message, tmp_path):
    with pytest.raises(error, match=message):
        loadcombine.save(TENSORS, tmp_path / file, **options)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("file", FILES[:2])
def test_a_save_that_takes_several_threads_counts_each_tensors_overflows(file, tmp_path):
    large = np.arange(4_300_000, dtype=np.float32) % 60_000
    large[::1_000_000] = 1e6
    tensors = {"a": large, "b": np.float32([]), "c": np.float32([1, -1e9]), "d": large[1:999:2]}
    with pytest.warns(loadcombine.LoadWarning) as warnings:
        loadcombine.save(tensors, tmp_path / file, dtype="float16")

    found = [re.search(r"\((\w)\).* (\d+) values? overflowed", str(w.message)) for w in warnings]
    assert [match.groups() for match in found] == [("a", "5"), ("c", "1")]
    with np.errstate(over="ignore"):
        expected = {name: value.astype(np.float16) for name, value in tensors.items()}
    assert contents(loadcombine.load(tmp_path / file)) == contents(expected)


@pytest.mark.parametrize("file", FILES)
def test_strided_arrays_are_copied_one_at_a_time(file, tmp_path):
    base = np.arange(1 << 18, dtype=np.float32).reshape(256, -1)
    kinds = [base.T, base[::-1], base.astype(">f4").T, np.broadcast_to(base[0], base.shape)]
    tensors = {f"t{i:02}": kinds[i % 4] for i in range(12)}
    tracemalloc.start()
    try:
        loadcombine.save(tensors, tmp_path / file)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert base.nbytes <= peak < 2 * base.nbytes
    np.testing.assert_equal(dict(loadcombine.load(tmp_path / file)), tensors)
