"""Loading a model one value at a time, while a thread reads ahead."""

import atexit
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from loadcombine import _native
from loadcombine._adapters.tensors import Framework
from loadcombine._devices import DeviceLike
from loadcombine._hashes import HashCheck
from loadcombine._options import (
    Limits,
    Mode,
    Options,
    Settings,
    Shard,
    Verify,
    VocabMode,
    selection_of,
)
from loadcombine._sources import Opening, Program, Source, opened

_PROGRESS_SECONDS = 0.05


class _ClosedWhenDropped(ExitStack):
    """For a pipe, which must stay open until the native stream has finished with it."""

    def __del__(self) -> None:
        self.close()


class Stream(Iterator[tuple[str, Any]]):
    """The names and values of a model in file order, from `stream`.

    Reading stops at the end, at any exception from `next`, and when the stream is closed or freed.
    If that was before the end, `next` then raises ValueError, so that a part of a model is never
    taken for the whole. One thread at a time may read it, any may close it, and a forked child gets
    loadcombine.Error.
    """

    def __init__(
        self,
        native: _native.Stream,
        options: Options,
        progress: Callable[[int, int | None], object] | None,
    ) -> None:
        self._native, self._options, self._progress = native, options, progress
        self._last_report = time.monotonic()
        self._reader = threading.current_thread()
        _live_streams[id(self)] = self

    def __next__(self) -> tuple[str, Any]:
        self._reader = threading.current_thread()
        try:
            pair = self._native.next()
            self._report_progress(has_ended=pair is None)
            if pair is not None:
                return pair[0].key, self._options.finish(*pair)
        except BaseException as error:
            self.close()
            if isinstance(error, StopIteration):  # It would pass for the model's end.
                raise RuntimeError("a callback raised StopIteration") from error
            raise
        raise StopIteration

    def close(self) -> None:
        """Stops reading, and frees what was read ahead. It may be called again.

        A read that blocks is waited for up to a second, and then left to end by itself.
        """
        self._native.close()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _report_progress(self, has_ended: bool) -> None:
        progress = self._progress
        if progress is None:
            return
        done, total = self._native.progress()
        if has_ended:
            self._progress = None
            progress(done, done)
        elif time.monotonic() - self._last_report >= _PROGRESS_SECONDS:
            self._last_report = time.monotonic()
            progress(done, total)


_live_streams: weakref.WeakValueDictionary[int, Stream] = weakref.WeakValueDictionary()


@atexit.register
def _close_live_streams() -> None:
    """A stream's thread may need the interpreter in order to stop.

    One that a daemon thread reads is left alone, since that thread would get an exception.
    """
    for reference in _live_streams.valuerefs():
        if (each := reference()) and not (each._reader.daemon and each._reader.is_alive()):
            each.close()


def stream(
    path: Source,
    *,
    buffer: int | str = "512M",
    dtype: Any = None,
    keep_dtype: str | Iterable[str] = (),
    fp16: bool = False,
    device: DeviceLike = "cpu",
    mode: Mode = "auto",
    framework: Framework = "numpy",
    only: str | Iterable[str] | None = None,
    shard: Shard | None = None,
    program: Program = None,
    entry: str | None = None,
    layer_names: bool = False,
    vocab: VocabMode = "auto",
    verify: Verify = True,
    threads: int = 0,
    progress: Callable[[int, int | None], object] | None = None,
    limits: Limits | None = None,
    storage_options: Mapping[str, Any] | None = None,
    use_io_uring: bool = True,
) -> Stream:
    """Gives the names and values that `load` would, one at a time, while a thread reads ahead.

    The other arguments and the errors are those of `load`. This call checks every header, unless
    the source cannot seek. Any other error comes from the loop, no later than the value that it
    concerns, and ends the stream. Each value is whole, and owns its memory. So with
    `verify="all"`, this call first reads each file that has a hash.

    Args:
        buffer: The most bytes that the values not yet taken may use, as a number or as text such as
            "2G". A larger tensor is read when it is asked for, and so is each value of a source
            that cannot seek.
    """
    buffer_bytes = _native.parse_size(str(buffer))
    if buffer_bytes is None:
        raise ValueError(f"buffer must be a number of bytes, such as 4096 or '2G', not {buffer!r}")
    settings = Settings(
        dtype=dtype,
        keep_dtype=keep_dtype,
        fp16=fp16,
        device=device,
        mode=mode,
        framework=framework,
        vocab=vocab,
        verify=verify,
        threads=threads,
        use_io_uring=use_io_uring,
    )
    options = Options(settings)
    selection = selection_of(only, shard)
    opening = Opening(program, entry, layer_names, limits, storage_options, framework)
    opening = opening.for_reading(only is None and shard is None, buffer_bytes // 2)
    cleanup = _ClosedWhenDropped()
    hashes = HashCheck(settings)
    with opened(path, opening, cleanup, hashes.checker) as model:
        hashes.check(stacklevel=3)
        borrowed = (model, options, cleanup)
        native = _native.Stream(
            model, options.native, selection, buffer_bytes, options.device, borrowed
        )
    return Stream(native, options, progress)
