"""`pickle.load`, with the payloads of large arrays read by the pipeline. It needs no Paddle."""

import codecs
import functools
import io
import math
import os
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loadcombine import _native, _platform
from loadcombine._adapters.paddle_io.skeleton import NotServedError, Read, skeleton_of
from loadcombine._errors import Error


def is_plain(dtype: Any) -> bool:
    """Whether NumPy pickles and unpickles such elements as the bytes that they are."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biufc" and dtype.isnative


def _read_file(descriptor: int, offset: int, size: int) -> bytes:
    data = _platform.read_at(descriptor, size, offset)
    if 0 < len(data) < size:  # One call reads at most 2 GiB.
        data += _read_file(descriptor, offset + len(data), size - len(data))
    return data


def _open(file: Any) -> tuple[_native.RangeLoader, Read, int]:
    if type(file) is io.BytesIO:
        contents = file.getvalue()  # Unlike getbuffer, this makes no copy of shared bytes.
        return _native.RangeLoader(contents), lambda at, n: contents[at : at + n], len(contents)
    if type(file) is not io.BufferedReader or file.tell() != 0:
        raise NotServedError
    loader = _native.RangeLoader(file.fileno(), os.fsencode(file.name))
    return loader, functools.partial(_read_file, file.fileno()), os.fstat(file.fileno()).st_size


class Unpickler(pickle.Unpickler):
    """Reads the pickle at the position of `file` when it is made, and runs it in `load`.

    Raises NotServedError, having run nothing and left the position as it was, if the pickle is for
    Python's own unpickler. So are a file that cannot be read and one that changes meanwhile.
    `on_array` gets each array whose memory came from the pipeline.
    """

    def __init__(self, file: Any, on_array: Callable[[NDArray[Any]], None], **options: Any) -> None:
        try:
            loader, read, size = _open(file)
            skeleton = skeleton_of(read, file.tell(), size)
            self._payloads = dict(enumerate(loader.load(skeleton.payloads)))
        except (Error, OSError, MemoryError) as error:
            raise NotServedError from error

        file.seek(skeleton.end)
        self._on_array = on_array
        super().__init__(io.BytesIO(skeleton.pickled), **options)

    def persistent_load(self, pid: Any) -> Any:
        target, (*head, data) = pid
        encode, (number, encoding) = data if isinstance(data, tuple) else (None, (data, None))
        payload = memoryview(self._payloads.pop(number))

        is_raw = encode is None or (encode is codecs.encode and encoding == "latin1")
        if is_raw and type(target) is np.ndarray and _fits(head, payload.nbytes):
            _, shape, dtype, is_fortran = head
            array: NDArray[Any] = np.ndarray(
                shape, dtype, payload, order="F" if is_fortran else "C"
            )
            self._on_array(array)
            return array

        # What BUILD does, for a subclass, an unusual dtype, or another object with such a state.
        data = bytes(payload)
        if encode is not None:
            data = encode(data.decode("latin1"), encoding)
        if not hasattr(target, "__setstate__"):
            raise pickle.UnpicklingError("state is not a dictionary")
        target.__setstate__((*head, data))
        return target


def _fits(head: list[Any], size: int) -> bool:
    """Whether this is the start of a plain array's state, for a payload of `size` bytes."""
    if [type(item) for item in head[:2]] != [int, tuple] or len(head) != 4:
        return False
    version, shape, dtype, _ = head
    is_shape = len(shape) <= 32 and all(type(length) is int and length > 0 for length in shape)
    return (
        version == 1 and is_shape and is_plain(dtype) and math.prod(shape) * dtype.itemsize == size
    )
