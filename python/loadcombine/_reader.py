"""Reading a model one value at a time."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, nullcontext
from typing import Any

import numpy as np

from loadcombine import _native
from loadcombine._adapters.tensors import Framework
from loadcombine._devices import DeviceLike
from loadcombine._errors import error_of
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
from loadcombine._reopening import Recipe
from loadcombine._slicing import IndexPlan
from loadcombine._sources import Opening, Program, Source, open_model, opened


class _OpenModel:
    """What a reader lets go of when it is closed. A lookup under way keeps it alive."""

    def __init__(
        self, model: _native.Model, selection: _native.Selection, options: Options
    ) -> None:
        self._model = model  # Keeps a caller's buffer alive.
        contents = model.contents(options.native, selection)
        records, self.metadata, self.fingerprint, self._predictor = contents
        self.records = {record.key: record for record in records}
        # Empty unless the model is on a slow source, which is read ahead of lookups in order.
        slow = records if self._predictor.is_active else []
        self._positions = {record.key: position for position, record in enumerate(slow)}
        self.options = options
        # Threads share a compressed file's position. A forked child may inherit the lock while it
        # is held, so each process has its own.
        self._stream_locks: dict[int, threading.Lock] = {}

    @classmethod
    def reopened(cls, recipe: Recipe) -> "_OpenModel":
        """It does not repeat the model's warnings."""
        with ExitStack() as cleanup:
            model = open_model(recipe.source, recipe.opening, cleanup)
            self = cls(model, selection_of(recipe.only, recipe.shard), Options(recipe.settings))
        if self.fingerprint != recipe.fingerprint:
            message = f"{model.first_file}: the model has changed since the reader was first opened"
            raise error_of("changed", message, "UNAVAILABLE")
        return self

    def look_up(self, key: str) -> Any:
        record = self.records[key]
        if self._positions:
            self._predictor.note_lookup(self._positions[key])
        return self.options.finish(record, self.read(record))

    def read(self, record: _native.Record) -> Any:
        with self._stream_lock() if record.is_in_stream else nullcontext():
            return self._model.load_record(record, self.options.native_now())

    def _stream_lock(self) -> threading.Lock:
        return self._stream_locks.setdefault(os.getpid(), threading.Lock())


class Reader(Mapping[str, Any]):
    """An open model, from `open`. Each lookup reads that value anew.

    Over a network, lookups that come in order also fetch the values after them.

    Threads and forked children may share it. A lookup raises KeyError for an unknown name,
    loadcombine.Error for a damaged value, and ValueError once the reader is closed. Values outlive
    the reader.

    It can be pickled, as for a DataLoader's workers, unless it reads a file object or a stream. The
    copy opens the model again on first use, and raises loadcombine.Error if that has changed.

    Attributes:
        metadata: The strings that an indexed, safetensors, ONNX or GGUF file carries.
    """

    metadata: dict[str, str]

    def __init__(self, model: _OpenModel | None, recipe: Recipe, metadata: dict[str, str]) -> None:
        self._model = model  # None once it is closed, and in a pickled copy until its first use.
        self._recipe: Recipe | None = recipe  # None once it is closed.
        self.metadata = metadata

    def __getitem__(self, key: str, /) -> Any:
        return self._open_model().look_up(key)

    def __contains__(self, key: object, /) -> bool:
        return key in self._records()

    def __iter__(self) -> Iterator[str]:
        return iter(self._records())

    def __len__(self) -> int:
        return len(self._records())

    def __reduce__(self) -> tuple[Any, ...]:
        if self._recipe is None:
            raise ValueError("the reader is closed")
        return type(self), (None, self._recipe.picklable(), self.metadata)

    def __copy__(self) -> "Reader":
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        return copy

    def slice(self, key: str) -> "TensorSlice":
        """A tensor that is not read until it is indexed. TypeError unless it is a dense one."""
        if self._record(key).kind != "dense":
            raise TypeError(f"{key!r} is not a dense tensor")
        return TensorSlice(self, key)

    def close(self) -> None:
        """Releases the file, once the lookups under way have ended. It may be called again."""
        self._recipe = self._model = None

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _record(self, key: str) -> _native.Record:
        return self._open_model().records[key]

    def _records(self) -> dict[str, _native.Record]:
        return {} if self._recipe is None else self._open_model().records

    def _open_model(self) -> _OpenModel:
        model, recipe = self._model, self._recipe  # Another thread may close the reader meanwhile.
        if recipe is None:
            raise ValueError("the reader is closed")
        if model is None:
            model = _OpenModel.reopened(recipe)
            if self._recipe is not None:
                self._model = model
        return model


class TensorSlice:
    """A tensor not yet read, from `Reader.slice`. It is usable until the reader is closed.

    It takes NumPy's indexing, and gives a new tensor of the reader's framework. Integers and
    slices, on any axes, limit what is read. Threads and errors are as for the reader, with
    IndexError for a wrong index. A type that is stored in blocks, such as "Q4_K", takes only
    integers and slices, and its last axis is cut only between blocks.

    Attributes:
        shape: Of the whole tensor, or of this rank's shard, in elements.
        dtype: As stored, by its name in NumPy, ml_dtypes or GGML.
    """

    shape: tuple[int, ...]
    dtype: str

    def __init__(self, reader: Reader, key: str) -> None:
        self._reader, self._key = reader, key
        record = reader._record(key)
        self.shape, self.dtype = tuple(record.element_shape), record.dtype

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self[...], dtype)

    def __getitem__(self, index: Any, /) -> Any:
        plan = IndexPlan.of(index, self.shape)
        model = self._reader._open_model()
        record = model.records[self._key]
        if record.block_elements > 1:
            plan.check_keeps_blocks(record.dtype)
        record = record.sliced(plan.ranges)
        tensor = model.read(record)
        if not record.is_raw:
            return model.options.convert(plan.finish(tensor))
        if record.block_elements == 1:
            tensor = plan.finish(tensor)
            return model.options.finish_raw(tensor, record.dtype, tensor.shape)

        # The last axis stays, so only the shape before it can change, and only if rows are whole.
        shape = plan.shape_after(record.element_shape)
        if len(tensor.shape) > 1:
            tensor = plan.finish(tensor)
        return model.options.finish_raw(tensor, record.dtype, shape)


def open(
    path: Source,
    *,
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
    limits: Limits | None = None,
    storage_options: Mapping[str, Any] | None = None,
    use_io_uring: bool = True,
    use_reload_history: bool = True,
    map_lazily: bool = False,
) -> Reader:
    """Checks a model's headers, and gives a mapping that reads values on demand.

    The arguments and errors are those of `load`, but values cannot be read from a pipe or another
    stream. The reader holds the file or buffer, which must not change, until it is closed or freed.
    With `verify="all"`, this call reads each file that has a hash.
    """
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
        use_reload_history=use_reload_history,
        map_lazily=map_lazily,
    )
    options = Options(settings)
    only = only if only is None or isinstance(only, str) else list(only)
    selection = selection_of(only, shard)
    opening = Opening(program, entry, layer_names, limits, storage_options, framework)
    hashes = HashCheck(settings)
    with opened(path, opening, checker=hashes.checker) as native, hashes:
        model = _OpenModel(native, selection, options)
    recipe = Recipe(path, opening, settings, only, shard).pinned_to(native, model.fingerprint)
    return Reader(model, recipe, model.metadata)
