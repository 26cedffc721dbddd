"""From whatever the caller has to a native model."""

import builtins
import io
import os
import stat
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypeVar

import numpy as np

from loadcombine import _native
from loadcombine._errors import warn_each
from loadcombine._hub import with_download
from loadcombine._options import Limits, limits_of
from loadcombine._remote import is_url, open_tree
from loadcombine._values import to_bytes

if TYPE_CHECKING:
    from loadcombine._remote.tree import RemoteTree

Path: TypeAlias = str | os.PathLike[str]
# A path, a URL, a bytes-like object or a binary file object.
Source: TypeAlias = Any
Program: TypeAlias = Path | bytes | bytearray | memoryview | Literal[False] | None

_Opened = TypeVar("_Opened", _native.Model, _native.NestedModel, covariant=True)

_PROGRAM_TYPES = (str, os.PathLike, bytes, bytearray, memoryview)

# The size of one read. It bounds the extra copy for a stream that has no `readinto`.
READ_BYTES = 1 << 20


class _Opener(Protocol[_Opened]):
    """A native class of models, or a HashChecker."""

    def from_path(
        self, path: str, options: _native.OpenOptions, tree: "RemoteTree | None", /
    ) -> _Opened: ...
    def from_memory(self, data: Any, options: _native.OpenOptions, /) -> _Opened: ...
    def from_descriptor(
        self, descriptor: int, name: str, options: _native.OpenOptions, /
    ) -> _Opened: ...
    def from_stream(
        self, fill: Callable[[memoryview], int], options: _native.OpenOptions, /
    ) -> _Opened: ...


@dataclass(frozen=True)
class Opening:
    """The arguments of `load` that say how a model is opened."""

    program: Program = None
    entry: str | None = None
    layer_names: bool = False
    limits: Limits | None = None
    storage_options: Mapping[str, Any] | None = None
    framework: str = "numpy"
    prefetch_bytes: int = 0  # As in the native OpenOptions.
    on_remote_tree: Callable[[Any], object] | None = None  # Gets the RemoteTree of a URL.

    def for_reading(self, is_whole: bool = True, at_most: int = sys.maxsize) -> "Opening":
        """For a call that goes on to read the model in bounded memory."""
        size = min(_native.DEFAULT_PREFETCH_BYTES, at_most) if is_whole else 0
        return replace(self, prefetch_bytes=size)

    def native(self) -> _native.OpenOptions:
        """Leaves out a program that is not a local file."""
        program = self.program
        options = _native.OpenOptions(
            program if isinstance(program, str | os.PathLike) and not is_url(program) else None,
            program is None,
            limits_of(self.limits),
            None if self.entry is None else to_bytes(self.entry),
            bool(self.layer_names),
            self.framework == "paddle",
        )
        options.prefetch_bytes = self.prefetch_bytes
        return options


def _fill(stream: Any, view: memoryview) -> int:
    """Reads until `view` is full or the stream ends. The view is released afterwards."""
    done = 0
    with view:
        while done < len(view):
            with view[done : done + READ_BYTES] as rest:
                count = _read_into(stream, rest)
            if count == 0:
                break
            done += count
    return done


def _read_into(stream: Any, view: memoryview) -> int:
    try:
        count = stream.readinto(view)
    except (AttributeError, NotImplementedError, io.UnsupportedOperation):
        data = stream.read(len(view))
        count = None if data is None else len(data)
        view[: count or 0] = data or b""
    if count is None:
        raise BlockingIOError("a non-blocking stream cannot be loaded from")
    return int(count)


def _is_plain_file(stream: Any) -> bool:
    """A wrapper such as GzipFile also has a fileno, but other bytes are behind it."""
    raw = stream.raw if type(stream) in (io.BufferedReader, io.BufferedRandom) else stream
    return type(raw) is io.FileIO and stat.S_ISREG(os.fstat(raw.fileno()).st_mode)


def _from_stream(kind: _Opener[_Opened], stream: Any, options: _native.OpenOptions) -> _Opened:
    if isinstance(stream, io.TextIOBase):
        raise TypeError("the file must be opened in binary mode")
    if type(stream) is io.BytesIO:
        start = stream.tell()
        stream.seek(0, os.SEEK_END)
        # Unlike getbuffer, getvalue shares the bytes that the stream was made from.
        return kind.from_memory(np.frombuffer(stream.getvalue(), np.uint8)[start:], options)
    if not _is_plain_file(stream):
        return kind.from_stream(partial(_fill, stream), options)
    start = stream.tell()
    end = stream.seek(0, os.SEEK_END)  # This also empties the stream's buffer.
    os.lseek(stream.fileno(), start, os.SEEK_SET)
    try:
        name = stream.name if isinstance(stream.name, str) else "<file>"
        return kind.from_descriptor(stream.fileno(), name, options)
    finally:
        os.lseek(stream.fileno(), end, os.SEEK_SET)


def _is_pipe(path: str) -> bool:
    try:
        return stat.S_ISFIFO(os.stat(path).st_mode)
    except (OSError, ValueError):
        return False


def _open(
    kind: _Opener[_Opened],
    source: Source,
    opening: Opening,
    cleanup: ExitStack,
) -> _Opened:
    options = opening.native()
    if is_url(source):
        tree = open_tree(source, opening.storage_options)
        if opening.on_remote_tree is not None:
            opening.on_remote_tree(tree)
        return kind.from_path(tree.path, options, tree)
    if isinstance(source, str | os.PathLike):
        path = os.fspath(source)
        # Python reads pipes itself, so that Ctrl-C ends a wait for their data.
        if path == "-":
            source = sys.stdin.buffer
        elif _is_pipe(path):
            source = cleanup.enter_context(builtins.open(path, "rb"))  # noqa: SIM115
        else:
            return with_download(path, "weights", lambda: kind.from_path(path, options, None))
    try:
        data = np.frombuffer(memoryview(source), np.uint8)
    except TypeError:
        if not hasattr(source, "read") and not hasattr(source, "readinto"):
            name = type(source).__name__
            raise TypeError(f"expected a path, bytes or a binary file, not {name}") from None
    else:
        return kind.from_memory(data, options)
    return _from_stream(kind, source, options)


def _program_of(opening: Opening) -> Program:
    """One at a URL is fetched."""
    program = opening.program
    if isinstance(program, str) and is_url(program):
        return open_tree(program, opening.storage_options).read_whole()
    if not (program is None or program is False or isinstance(program, _PROGRAM_TYPES)):
        raise TypeError(f"program must be a path, bytes or False, not {type(program).__name__}")
    return program


def open_model(source: Source, opening: Opening, cleanup: ExitStack) -> _native.Model:
    """`cleanup` closes the pipe, if one is opened. The caller reports the model's warnings."""
    program = _program_of(opening)
    model = _open(_native.Model, source, opening, cleanup)
    if isinstance(program, bytes | bytearray | memoryview):
        model.expect_from_memory(np.frombuffer(program, np.uint8))
    return model


def open_nested(
    source: Source, opening: Opening, cleanup: ExitStack, checker: _native.HashChecker | None = None
) -> _native.NestedModel:
    """As `open_model`, with the checkpoint's structure unless a `checker` leaves that out."""
    program = _program_of(opening)
    kind: _Opener[_native.NestedModel] = _native.NestedModel if checker is None else checker
    nested = _open(kind, source, opening, cleanup)
    if isinstance(program, bytes | bytearray | memoryview):
        if nested.has_tree:
            raise ValueError("a checkpoint cannot both keep its structure and fit a program")
        nested.model.expect_from_memory(np.frombuffer(program, np.uint8))
    return nested


@contextmanager
def opened(
    source: Source,
    opening: Opening,
    cleanup: ExitStack | None = None,
    checker: _native.HashChecker | None = None,
) -> Iterator[_native.Model]:
    """A model that can seek stays usable after the block. A pipe does until `cleanup` is closed."""
    with ExitStack() as own:
        cleanup = own if cleanup is None else cleanup
        if checker is None:
            model = open_model(source, opening, cleanup)
        else:
            model = open_nested(source, opening, cleanup, checker).model
        warn_each(model.warnings, stacklevel=4)
        yield model
