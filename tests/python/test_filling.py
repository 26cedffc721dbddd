"""load_into, for NumPy and DLPack targets."""

import io

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.records import tensors_of

import loadcombine

RANDOM = np.random.default_rng(0)
VALUES = {
    "a.weight": RANDOM.normal(size=(6, 10)).astype(np.float32),
    "a.bias": RANDOM.normal(size=10).astype(np.float32),
    "empty": np.zeros((0, 3), np.float32),
    "steps": np.array(7, np.int64),
}


@pytest.fixture
def path(tmp_path):
    save_file(VALUES, tmp_path / "m.safetensors")
    return tmp_path / "m.safetensors"


def blank():
    return {name: np.zeros_like(value) for name, value in VALUES.items()}


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class Pipe(io.RawIOBase):
    def __init__(self, data):
        self.readinto = io.BytesIO(data).readinto


def test_arrays_are_filled_in_place_from_any_source(path):
    for source in (path, path.read_bytes(), Pipe(path.read_bytes())):
        target, calls = blank(), []
        result = loadcombine.load_into(target, source, progress=lambda *now: calls.append(now))  # noqa: B023
        assert tensors_of(target) == tensors_of(load_file(path))
        assert (result.missing, result.unexpected, result.uninitialized) == ([], [], [])
        assert result.report.method == "buffered"
        assert calls[-1] == (288, 288)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    "view",
    [
        lambda block: block[:6, :10],
        lambda block: block[:10, :6].T,
        lambda block: block[11::-2, ::2],
        lambda block: block.reshape(-1).view(np.uint8)[1:][: 60 * block.itemsize].view(block.dtype),
    ],
)
def test_a_view_gets_what_assignment_gives(path, dtype, view):
    ours, theirs = np.ones((12, 20), dtype), np.ones((12, 20), dtype)
    view(theirs).reshape(6, 10)[...] = VALUES["a.weight"].astype(dtype)
    loadcombine.load_into({"a.weight": view(ours).reshape(6, 10)}, path, only="a.weight")
    assert ours.tobytes() == theirs.tobytes()


def test_any_library_with_dlpack(path):
    arrays = blank() | {"a.weight": np.zeros((10, 6), np.float32).T}
    loadcombine.load_into({name: OnlyDLPack(array) for name, array in arrays.items()}, path)
    np.testing.assert_equal(arrays, VALUES)


def test_names_that_differ(path):
    target = blank() | {"extra": np.zeros(2)}
    del target["steps"]
    with pytest.raises(loadcombine.Error, match="lacks extra; no target takes steps") as caught:
        loadcombine.load_into(target, path)
    assert caught.value.kind == "mismatched"
    assert not target["a.weight"].any()

    result = loadcombine.load_into(target, path, strict=False)
    assert (result.missing, result.unexpected) == (["extra"], ["steps"])
    assert np.array_equal(target["a.weight"], VALUES["a.weight"])


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        (np.frombuffer(bytes(40), np.float32), ValueError, "'a.bias': it is read-only"),
        (OnlyDLPack(np.frombuffer(bytes(40), np.float32)), ValueError, "'a.bias'.*read-?only"),
        (np.zeros(10, ">f4"), ValueError, "'a.bias': its byte order"),
        (np.zeros(10, "f4,u1")["f0"], ValueError, "'a.bias': its strides"),
        (np.zeros(10, object), TypeError, "'a.bias': no file holds its dtype, object"),
        ([0.0] * 10, TypeError, "'a.bias': a list"),
        (np.zeros(11, np.float32), loadcombine.Error, r"a\.bias.*the target's is \[11\]"),
        (np.zeros(10, np.int32), loadcombine.Error, r"a\.bias"),
    ],
)
def test_a_refusal_names_the_tensor_and_changes_nothing(path, value, error, message):
    target = blank() | {"a.bias": value}
    with pytest.raises(error, match=message):
        loadcombine.load_into(target, path)
    assert not target["a.weight"].any()
    assert target["steps"] == 0


def test_renaming_comes_before_sharding(path, tmp_path):
    (tmp_path / "rules").write_text("rename a.* b.*\ntranspose b.weight\ndrop absent\n")
    target = {"b.weight": np.zeros((5, 6), np.float32)}
    shard = loadcombine.Shard(1, 2, {"b.weight": 0})
    with pytest.warns(loadcombine.LoadWarning, match="absent|match") as caught:
        loadcombine.load_into(
            target, path.read_bytes(), rename=tmp_path / "rules", shard=shard, only="b.weight"
        )
    assert caught[0].filename == __file__
    assert np.array_equal(target["b.weight"], VALUES["a.weight"].T[5:])


def test_a_preset_goes_by_the_config(tmp_path):
    save_file({"embeddings.LayerNorm.gamma": VALUES["a.bias"]}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    target = {"bert.embeddings.LayerNorm.weight": np.zeros(10, np.float32)}
    loadcombine.load_into(target, tmp_path, rename="auto")
    assert np.array_equal(*target.values(), VALUES["a.bias"])


def test_an_overflow_names_the_targets_dtype(tmp_path):
    save_file({"w": np.float32([1, 1e6])}, tmp_path / "m.safetensors")
    target = {"w": np.zeros(2, np.float16)}
    with pytest.warns(
        loadcombine.LoadWarning, match="1 of its values overflowed float16"
    ) as caught:
        loadcombine.load_into(target, tmp_path)
    assert caught[0].filename == __file__
    assert target["w"].tolist() == [1, np.inf]
