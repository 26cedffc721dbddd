"""An open file's tensors: views of a mapping where the original gives those, or else loads."""

import errno
import functools
import math
import os
import stat
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

from loadcombine import _native, _platform
from loadcombine._adapters.tensors import Framework
from loadcombine._errors import Error
from loadcombine._options import Options, Settings
from loadcombine._raw import RAW_TYPES, own_dtype
from loadcombine._slicing import IndexPlan
from loadcombine.safetensors._errors import SafetensorError
from loadcombine.safetensors._frameworks import Device, device_of, framework_of
from loadcombine.safetensors._indexing import dense_span, is_plain_index, strict_index
from loadcombine.safetensors._types import TYPES

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def raising_safetensor_error(call: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Turns loadcombine.Error into the original's exception, with the same message."""

    @functools.wraps(call)
    def translated(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        try:
            return call(*arguments, **named)
        except Error as error:
            raise SafetensorError(str(error)) from error

    return translated


def path_of(filename: Any) -> str:
    path = os.fspath(filename)
    if not isinstance(path, str):
        raise TypeError(f"a file's name must be a str or a path, not {type(path).__name__}")
    return path


def _open_regular_file(path: str) -> tuple[int, os.stat_result]:
    try:
        descriptor = _platform.open_without_waiting(path)
    except OSError as error:  # The original has one class for every cause.
        raise FileNotFoundError(error.errno, error.strerror, path) from None
    except ValueError as error:
        raise FileNotFoundError(errno.ENOENT, str(error), path) from None

    info = os.fstat(descriptor)
    if not stat.S_ISREG(info.st_mode):
        os.close(descriptor)
        code = errno.EISDIR if stat.S_ISDIR(info.st_mode) else errno.ENODEV
        raise OSError(code, "not a regular file", path)
    return descriptor, info


def _read_header(path: str, is_paddle: bool) -> tuple[_native.SafetensorsFile, os.stat_result]:
    descriptor, info = _open_regular_file(path)
    try:
        return _native.SafetensorsFile(descriptor, os.fsencode(path), is_paddle), info
    finally:
        os.close(descriptor)


def _layout_of(file: _native.SafetensorsFile) -> object:
    return [(name, file.find(name)) for name in file.names()], file.metadata()


@functools.cache
def _host_options(framework: Framework) -> Options:
    return Options(Settings(framework=framework))


class Entry(NamedTuple):
    position: int
    type: str  # As the format spells it.
    shape: list[int]
    nbytes: int


class File:
    """It stays open for as long as its handle or any of its slices needs it. Threads may share it.

    Attributes:
        native: The header, and the ways to read.
        loads_onto_gpu: Whether tensors are loaded straight onto a GPU.
        on_read: If set, it is called with the numbers of tensors and bytes that were given out.
    """

    @raising_safetensor_error
    def __init__(self, source: str | bytes, framework: str, device: Any, backend: str) -> None:
        """`source` is a path, or a file's content."""
        if not isinstance(framework, str) or not isinstance(backend, str):
            raise TypeError("framework and backend must be strings")
        if backend not in ("mmap", "pread"):
            raise SafetensorError(f'backend must be "mmap" or "pread", not {backend!r}')
        self._framework = framework_of(framework)
        self.device: Device = device_of(device)

        is_paddle = self._framework.name == "paddle"
        self._origin: tuple[str, os.stat_result] | None = None
        if isinstance(source, bytes):
            self.native = _native.SafetensorsFile(source, is_paddle)
        else:
            self.native, info = _read_header(source, is_paddle)
            self._origin = source, info
        if self.device != "cpu" and self._framework.name == "numpy":
            raise SafetensorError(f"NumPy has no arrays on the device {self.device}")

        self._maps = backend == "mmap" and self._framework.maps
        self.loads_onto_gpu = self.device != "cpu" and self._framework.can_load_onto(self.device)
        self.on_read: Callable[[int, int], object] | None = None

    def check_mode(self) -> None:
        self._framework.check_mode()

    def has_every_type(self) -> bool:
        """Whether the framework has a dtype for each of the file's raw types."""
        return all(map(self._has_type, self.native.types()))

    def entry(self, name: str) -> Entry:
        found = self.native.find(name)
        if found is None:
            raise SafetensorError(f"the file has no tensor {name!r}")
        return Entry(*found)

    @raising_safetensor_error
    def tensor(self, entry: Entry) -> Any:
        self.check_mode()
        self._check_type(entry)
        if self._maps and not self.loads_onto_gpu:
            tensor = self._to_device(self._view(entry, 0, entry.nbytes))
        else:
            tensor = self._load(entry)
        self._count(1, entry.nbytes)
        return tensor

    @raising_safetensor_error
    def part(self, entry: Entry, index: Any) -> Any:
        self.check_mode()
        self._check_type(entry)
        if not self._maps or entry.type == "F4":  # A view would count pairs, and not elements.
            tensor = self._load(entry, strict_index(index, entry.shape))
        elif self.loads_onto_gpu and is_plain_index(index):
            tensor = self._load(entry, index)
        else:
            whole = self._view(entry, *dense_span(index, entry.shape, entry.nbytes))
            tensor = self._to_device(whole[index])
        self._count(1, math.prod(tensor.shape) * TYPES[entry.type].size)
        return tensor

    @raising_safetensor_error
    def tensors(self) -> dict[str, Any]:
        """In file order."""
        self.check_mode()
        entries = {name: self.entry(name) for name in self.native.names()}
        for entry in entries.values():
            self._check_type(entry)
        # If the framework moves tensors to the device, the host holds only one at a time.
        if not self.loads_onto_gpu and (self._maps or self.device != "cpu"):
            return {name: self.tensor(entry) for name, entry in entries.items()}

        loaded = self._read(lambda file: file.load_all(self._options.native_now()))
        self._count(len(loaded), sum(entry.nbytes for entry in entries.values()))
        tensors = map(self._finish, entries.values(), map(self._options.convert, loaded))
        return dict(zip(entries, tensors, strict=True))

    @functools.cached_property
    def _options(self) -> Options:
        """A GPU is not opened for a caller that wants only names and shapes."""
        if self.loads_onto_gpu:
            return Options(Settings(framework=self._framework.name, device=self.device))
        return _host_options(self._framework.name)

    def _has_type(self, type_name: str) -> bool:
        if type_name not in TYPES:
            return False
        raw_type = RAW_TYPES.get(TYPES[type_name].dtype)
        return raw_type is None or own_dtype(self._framework.name, raw_type) is not None

    def _check_type(self, entry: Entry) -> None:
        is_odd = entry.type == "F4" and entry.shape[-1] % 2 == 1
        if is_odd or not self._has_type(entry.type):
            raise SafetensorError(
                f"{self.native.names()[entry.position]!r} is {entry.type} {entry.shape}, which "
                f"{self._framework.name} cannot hold; loadcombine.load gives its bytes"
            )

    def _finish(self, entry: Entry, loaded: Any) -> Any:
        if raw_type := RAW_TYPES.get(TYPES[entry.type].dtype):
            loaded = loaded.view(own_dtype(self._framework.name, raw_type))
        return self._framework.finish(loaded)

    def _load(self, entry: Entry, index: Any = ()) -> Any:
        tensor = self._load_with(self._options, entry, index)
        return tensor if self.loads_onto_gpu else self._to_device(tensor)

    def _load_with(self, options: Options, entry: Entry, index: Any = ()) -> Any:
        plan = IndexPlan.of(index, tuple(entry.shape))
        loaded = self._read(
            lambda file: file.load_one(entry.position, plan.ranges, options.native_now())
        )
        return self._finish(entry, options.convert(plan.finish(loaded) if plan.rest else loaded))

    def _read(self, load: Callable[[_native.SafetensorsFile], _Result]) -> _Result:
        """A load refuses a file that was touched after it was opened. The original reads on."""
        try:
            return load(self.native)
        except Error as error:
            if error.kind != "changed" or (reopened := self._reopened()) is None:
                raise
        self.native = reopened
        return load(reopened)

    def _reopened(self) -> _native.SafetensorsFile | None:
        """None unless the path leads to the same file, and that has the same header."""
        if self._origin is None:
            return None
        path, before = self._origin
        try:
            file, now = _read_header(path, self._framework.name == "paddle")
        except (Error, OSError):
            return None
        is_same = os.path.samestat(before, now) and _layout_of(file) == _layout_of(self.native)
        return file if is_same else None

    def _view(self, entry: Entry, begin: int, end: int) -> Any:
        """All of a tensor, on the host. The bytes from `begin` to `end` are likely to be used."""
        data = self.native.view(entry.position, begin, end) if entry.nbytes else None
        if data is not None:
            shape = [*entry.shape[:-1], entry.shape[-1] // 2] if entry.type == "F4" else entry.shape
            return self._framework.view(data, TYPES[entry.type].dtype, shape)
        return self._load_with(_host_options(self._framework.name), entry)

    def _to_device(self, tensor: Any) -> Any:
        return tensor if self.device == "cpu" else self._framework.move(tensor, self.device)

    def _count(self, tensors: int, nbytes: int) -> None:
        if self.on_read is not None:
            self.on_read(tensors, nbytes)


def load_bytes(data: bytes, framework: str, device: Any = "cpu") -> dict[str, Any]:
    if not isinstance(data, bytes):
        raise TypeError(f"expected bytes, not {type(data).__name__}")
    return File(data, framework, device, "pread").tensors()
