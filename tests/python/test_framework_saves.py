"""Saving Paddle's and PyTorch's tensors. scripts/test runs this in an environment for each."""

import ctypes
import gc
import warnings

import numpy as np
import pytest
from support.records import Tensor, dense_record, numpy_dtype

import loadcombine
from loadcombine._adapters.exporting import from_any


@pytest.fixture(params=["paddle", "torch"])
def framework(request):
    return pytest.importorskip(request.param)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_save_reads_the_tensors_own_memory_and_copies_a_strided_one_late(
    framework, dtype, tmp_path
):
    values = np.arange(24).reshape(4, 6).astype(numpy_dtype(dtype))
    file = dense_record(Tensor.of(values))
    tensor = loadcombine.load(file, framework=framework.__name__)["0"]
    tensors = {"whole": tensor, "rows": tensor[1:3], "turned": tensor.T}
    seven = np.array(7, values.dtype).tobytes()

    def change_an_element(*warning):
        ctypes.memmove(tensor.data_ptr() + 6 * values.itemsize, seven, len(seven))

    # The warning of unsorted names comes after the tensors are taken, and before any is written.
    with warnings.catch_warnings():
        warnings.simplefilter("always", loadcombine.LoadWarning)
        warnings.showwarning = change_an_element
        loadcombine.save(tensors, tmp_path / "w", indexed=False)
    values[1, 0] = 7
    expected = [values, values[1:3], values.T]
    assert (tmp_path / "w").read_bytes() == b"".join(dense_record(Tensor.of(x)) for x in expected)


def test_a_contiguous_tensor_is_wrapped_and_kept_alive(framework):
    file = dense_record(Tensor.of(np.arange(1 << 16, dtype=np.float32)))
    tensor = loadcombine.load(file, framework=framework.__name__)["0"] + 1
    wrapped = np.frombuffer(from_any(tensor), np.float32)
    assert wrapped.ctypes.data == tensor.data_ptr()
    del tensor
    gc.collect()
    others = [framework.zeros([1 << 16]) for _ in range(4)]
    assert wrapped.ctypes.data not in [other.data_ptr() for other in others]
    assert np.array_equal(wrapped, np.arange(1 << 16) + 1)


def test_a_save_casts_to_the_frameworks_dtype(framework, tmp_path):
    values = np.linspace(-3, 3, 50, dtype=np.float32)
    tensors = loadcombine.load(dense_record(Tensor.of(values)), framework=framework.__name__)
    loadcombine.save(tensors, tmp_path / "w", indexed=False, dtype=framework.bfloat16)
    expected = Tensor.of(values.astype(numpy_dtype("bfloat16")))
    assert (tmp_path / "w").read_bytes() == dense_record(expected)


def test_an_error_from_a_late_copy_is_raised_and_keeps_the_old_file(tmp_path):
    torch = pytest.importorskip("torch")

    class Unreachable(torch.Tensor):
        def cpu(self):
            raise RuntimeError("the device is gone")

    (tmp_path / "w").write_bytes(b"old")
    tensors = {"a": torch.ones(3), "b": torch.ones(2, 3).T.as_subclass(Unreachable)}
    with pytest.raises(RuntimeError, match="the device is gone"):
        loadcombine.save(tensors, tmp_path / "w")
    assert (tmp_path / "w").read_bytes() == b"old"
