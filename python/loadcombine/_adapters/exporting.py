"""Arrays and tensors on their way to a file, with no second copy of the model."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loadcombine import _native
from loadcombine._dtypes import dtype_name

_DLPACK_CUDA = 2


class DeferredTensor(NamedTuple):
    """The arguments of `_native.wrap`, for a tensor that has to be copied before it is written.

    The writer calls `copy` when the tensor's turn comes, and holds one result at a time.
    """

    copy: Callable[[], NDArray[np.uint8]]
    dtype: str
    shape: Sequence[int]
    lod: Sequence[Sequence[int]]

    def now(self) -> _native.Tensor:
        return _native.wrap(self.copy(), self.dtype, self.shape, self.lod)


class _PaddleMemory:
    """Shows a contiguous CPU tensor's bytes to NumPy, in any dtype, which DLPack would not."""

    def __init__(self, tensor: Any) -> None:
        # `detach` would not keep the memory alive if another thread gave the tensor new memory.
        dense = tensor.get_tensor()
        self._owner = type(dense)()
        self._owner._share_data_with(dense)
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (math.prod(tensor.shape) * tensor.element_size(),),
            "data": (tensor.data_ptr(), True),
        }


def _is_tensor_of(framework: str, value: object) -> bool:
    return framework in sys.modules and isinstance(value, sys.modules[framework].Tensor)


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    native = array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
    return native.reshape(-1).view(np.uint8)


def _from_paddle(tensor: Any) -> _native.Tensor | DeferredTensor:
    dtype, shape, lod = dtype_name(tensor.dtype), list(tensor.shape), tensor.get_tensor().lod()
    deferred = DeferredTensor(lambda: _bytes_of(tensor.numpy()), dtype, shape, lod)
    if not tensor._is_initialized() or 0 in shape:
        return deferred.now()
    if tensor.is_dense() and tensor.place.is_cpu_place() and tensor.is_contiguous():
        return _native.wrap(np.asarray(_PaddleMemory(tensor)), dtype, shape, lod)
    return deferred


def _from_torch(tensor: Any) -> _native.Tensor | DeferredTensor:
    torch = sys.modules["torch"]

    def contiguous_bytes() -> Any:
        flat = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous().reshape(-1)
        # A tensor of at most one element counts as contiguous whatever its stride.
        return flat.as_strided(flat.shape, [1]).view(torch.uint8).numpy()

    lod = getattr(tensor, "lod", [])
    deferred = DeferredTensor(contiguous_bytes, dtype_name(tensor.dtype), tensor.shape, lod)
    if tensor.is_meta or tensor.layout != torch.strided:
        return deferred.now()  # Which raises, before anything is written.
    is_ready = tensor.is_cpu and tensor.is_contiguous()
    return deferred.now() if is_ready and not (tensor.is_conj() or tensor.is_neg()) else deferred


def from_any(value: Any) -> _native.Tensor | DeferredTensor:
    """Wraps the value's own memory where it can be written from, and otherwise defers the copy."""
    if _is_tensor_of("paddle", value):
        return _from_paddle(value)
    if _is_tensor_of("torch", value):
        return _from_torch(value)
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _DLPACK_CUDA:
        # The producer orders its work before the default stream, which the writer's stream follows.
        return _native.wrap_on_gpu(value.__dlpack__(stream=1))

    only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    array = np.from_dlpack(value) if only_dlpack else np.asarray(value)
    if array.dtype.hasobject:
        raise TypeError(f"a {type(value).__name__} of Python objects is not a tensor")
    lod = getattr(value, "lod", [])
    deferred = DeferredTensor(lambda: _bytes_of(array), array.dtype.name, array.shape, lod)
    return deferred.now() if array.flags.c_contiguous and array.dtype.isnative else deferred
