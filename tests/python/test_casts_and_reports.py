"""dtype=, mapping published files, and the report of a load."""

import dataclasses
import pickle

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from support.records import tensors_of

import loadcombine

VALUES = {
    "ids": np.arange(5),
    "norm": np.float32([0.1, 0.2, 0.3]),
    "w": np.random.default_rng(0).normal(size=(30, 7)).astype(np.float32),
}
LOADERS = [
    loadcombine.load,
    lambda path, **options: dict(loadcombine.stream(path, **options)),
    lambda path, **options: dict(pickle.loads(pickle.dumps(loadcombine.open(path, **options)))),
]


@pytest.fixture
def path(tmp_path):
    save_file(VALUES, tmp_path / "m.safetensors")
    return tmp_path / "m.safetensors"


@pytest.mark.parametrize("load", LOADERS)
@pytest.mark.parametrize("dtype", ["bfloat16", np.float64, np.dtype("f2"), ml_dtypes.float8_e5m2])
def test_floating_tensors_are_cast_unless_kept(path, load, dtype):
    loaded = load(path, dtype=dtype, keep_dtype=iter(["n*"]))
    assert tensors_of(loaded) == tensors_of(VALUES | {"w": VALUES["w"].astype(dtype)})


@pytest.mark.parametrize("load", [loadcombine.load, loadcombine.stream, loadcombine.open])
def test_wrong_casts_fail_at_the_call(path, load):
    with pytest.raises(ValueError, match="floating type, not int8"):
        load(path, dtype=np.int8)
    with pytest.raises(ValueError, match="cannot both"):
        load(path, dtype="bfloat16", fp16=True)
    with pytest.raises(loadcombine.Error, match="nrom"):
        load(path, dtype="bfloat16", keep_dtype="nrom")


@pytest.mark.parametrize("load", LOADERS)
@pytest.mark.parametrize(("dtype", "result"), [("bfloat16", "infinity"), ("float8_e4m3fn", "NaN")])
def test_an_overflow_names_the_dtype(tmp_path, load, dtype, result):
    save_file({"w": np.float64([1, 1e300])}, tmp_path / "m.safetensors")
    with pytest.warns(loadcombine.LoadWarning, match=f"1 of .* {dtype} and became {result}$"):
        load(tmp_path / "m.safetensors", dtype=dtype)


def report_of(path, **options):
    reports = []
    loadcombine.load(path, report=reports.append, **options)
    (report,) = reports
    return report


def test_a_published_file_is_mapped_for_numpy(path):
    assert tensors_of(loadcombine.load(path, mode="map")) == tensors_of(VALUES)
    report = report_of(path, mode="map")
    assert (report.mapped_bytes, report.copied) == (sum(v.nbytes for v in VALUES.values()), {})
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.mapped_bytes = 0

    assert "align" in report_of(path, mode="map", framework="dlpack").copied["norm"]
    assert report_of(path, mode="map", fp16=True, keep_dtype="norm").copied == {"w": "it is cast"}


def test_mapped_tensors_are_verified_on_request(tmp_path):
    path, weights = tmp_path / "m.pdiparams", np.full(5000, 7, np.float32)
    loadcombine.save({"w": weights}, path)
    assert report_of(path).verified_bytes == weights.nbytes
    assert report_of(path, mode="map").verified_bytes == 0
    report = report_of(path, mode="map", verify="all")
    assert report.verified_bytes == report.mapped_bytes == weights.nbytes

    path.write_bytes(path.read_bytes().replace(weights.tobytes(), bytes(weights.nbytes)))
    assert not loadcombine.load(path, mode="map")["w"].any()
    for load in LOADERS:
        with pytest.raises(loadcombine.Error, match="checksum"):
            load(path, mode="map", verify="all")
