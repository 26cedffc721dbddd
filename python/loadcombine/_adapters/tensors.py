"""Hands loaded tensors to NumPy, Paddle, PyTorch or DLPack. `exporting` does the reverse."""

import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from loadcombine import _native
from loadcombine._devices import DLPackTensor
from loadcombine._errors import LoadWarning
from loadcombine._values import LoDArray

Framework = Literal["numpy", "paddle", "torch", "dlpack"]


@functools.cache
def _numpy_dtype(name: str) -> np.dtype[Any]:
    if name != "bfloat16" and not name.startswith("float8"):
        return np.dtype(name)
    try:
        dtype: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except ImportError as error:
        raise ImportError(
            f"NumPy has no {name}: run `pip install ml_dtypes`, or load with fp16=True"
        ) from error
    return dtype


def to_numpy(tensor: _native.Tensor) -> NDArray[Any]:
    # DLPack is avoided: with it NumPy 1 gives read-only arrays, and no NumPy accepts bfloat16.
    array: NDArray[Any] = np.ndarray(tensor.shape, _numpy_dtype(tensor.dtype), memoryview(tensor))
    lod = tensor.lod
    return LoDArray(array, lod) if lod else array


def check_paddle_has(dtype: str) -> None:
    import paddle

    # Paddle takes uint16 to mean bfloat16.
    is_new = dtype in ("uint32", "uint64") or dtype.startswith("float8")
    if dtype == "uint16" or (is_new and not hasattr(paddle, "from_dlpack")):
        raise TypeError(f"Paddle {paddle.__version__} has no {dtype} tensors")


def _to_paddle(tensor: _native.Tensor) -> Any:
    import paddle

    check_paddle_has(tensor.dtype)
    if hasattr(paddle, "from_dlpack"):  # Paddle 3.
        result = paddle.from_dlpack(tensor.dlpack())
    elif tensor.cuda_index is not None:
        raise TypeError(f"Paddle {paddle.__version__} cannot take over GPU memory; Paddle 3 can")
    else:  # Paddle 2 copies what comes by DLPack.
        carrier = "uint16" if tensor.dtype == "bfloat16" else _numpy_dtype(tensor.dtype)
        array: NDArray[Any] = np.ndarray(tensor.shape, carrier, memoryview(tensor))
        if paddle.in_dynamic_mode():
            result = paddle.Tensor(value=array, place=paddle.CPUPlace(), zero_copy=True)
        else:  # There, making a Tensor would crash.
            result = paddle.base.core.LoDTensor()
            result.set(array, paddle.CPUPlace(), zero_copy=True)
    if tensor.lod:
        # In static mode the result is a bare DenseTensor.
        (result.get_tensor() if hasattr(result, "get_tensor") else result).set_lod(tensor.lod)
    return result


def _to_torch(tensor: _native.Tensor) -> Any:
    import torch

    result = torch.from_dlpack(tensor.dlpack())
    if tensor.lod:
        result.lod = tensor.lod
    return result


def _to_dlpack(tensor: _native.Tensor) -> Any:
    if tensor.lod:
        warnings.warn("DLPack cannot carry a tensor's LoD", LoadWarning, stacklevel=4)
    return DLPackTensor(tensor)


CONVERTERS: dict[str, Callable[[_native.Tensor], Any]] = {
    "numpy": to_numpy,
    "paddle": _to_paddle,
    "torch": _to_torch,
    "dlpack": _to_dlpack,
}
