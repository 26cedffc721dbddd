"""Reading a model one value at a time."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from loadcombine import _native
from loadcombine._adapters.tensors import Framework
from loadcombine._devices import CudaDevice
from loadcombine._options import Limits, Mode, Options, Shard, VocabMode, selection_of
from loadcombine._slicing import IndexPlan
from loadcombine._sources import Opening, Program, Source, opened


class Reader(Mapping[str, Any]):
    """An open model, from `open`. Each lookup reads that value anew, and no other.

    Threads may share it. A lookup raises KeyError for an unknown name, loadcombine.Error for a
    damaged value, and ValueError once the reader is closed. Values outlive the reader.

    Attributes:
        metadata: The strings that an indexed or safetensors file carries.
    """

    metadata: dict[str, str]

    def __init__(
        self, model: _native.Model, selection: _native.Selection, options: Options
    ) -> None:
        self._model: _native.Model | None = model  # Keeps a caller's buffer alive.
        records, self.metadata = model.index()
        self._records = {record.key: record for record in selection.apply(records)}
        self._options = options
        self._stream_lock = threading.Lock()  # Threads share a compressed file's position.

    def __getitem__(self, key: str, /) -> Any:
        record = self._record(key)
        return self._options.finish(record, self._read(record))

    def __contains__(self, key: object, /) -> bool:
        return key in self._records

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def slice(self, key: str) -> "TensorSlice":
        """A tensor that is not read until it is indexed. TypeError unless it is a dense one."""
        if self._record(key).kind != "dense":
            raise TypeError(f"{key!r} is not a dense tensor")
        return TensorSlice(self, key)

    def close(self) -> None:
        """Releases the file, once the lookups under way have ended. It may be called again."""
        self._records, self._model = {}, None

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _record(self, key: str) -> _native.Record:
        self._open_model()
        return self._records[key]

    def _read(self, record: _native.Record) -> Any:
        model = self._open_model()  # Another thread may close the reader meanwhile.
        with self._stream_lock if record.is_in_stream else nullcontext():
            return model.load_record(record, self._options.native)

    def _open_model(self) -> _native.Model:
        if self._model is None:
            raise ValueError("the reader is closed")
        return self._model


class TensorSlice:
    """A tensor not yet read, from `Reader.slice`. It is usable until the reader is closed.

    It takes NumPy's indexing, and gives a new tensor of the reader's framework. Integers and
    slices, on any axes, limit what is read. Threads and errors are as for the reader, with
    IndexError for a wrong index.

    Attributes:
        shape: Of the whole tensor, or of this rank's shard.
        dtype: As stored, by its NumPy name.
    """

    shape: tuple[int, ...]
    dtype: str

    def __init__(self, reader: Reader, key: str) -> None:
        self._reader, self._key = reader, key
        record = reader._record(key)
        self.shape, self.dtype = tuple(record.shape), record.dtype

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self[...], dtype)

    def __getitem__(self, index: Any, /) -> Any:
        plan = IndexPlan.of(index, self.shape)
        tensor = self._reader._read(self._reader._record(self._key).sliced(plan.ranges))
        return self._reader._options.convert(plan.finish(tensor))


def open(
    path: Source,
    *,
    fp16: bool = False,
    device: str | CudaDevice = "cpu",
    mode: Mode = "auto",
    framework: Framework = "numpy",
    only: str | Iterable[str] | None = None,
    shard: Shard | None = None,
    program: Program = None,
    entry: str | None = None,
    layer_names: bool = False,
    vocab: VocabMode = "auto",
    verify: bool = True,
    threads: int = 0,
    limits: Limits | None = None,
    storage_options: Mapping[str, Any] | None = None,
    use_io_uring: bool = True,
    use_reload_history: bool = True,
) -> Reader:
    """Checks a model's headers, and gives a mapping that reads values on demand.

    The arguments and errors are those of `load`, but values cannot be read from a pipe or another
    stream. The reader holds the file or buffer, which must not change, until it is closed or freed.
    """
    options = Options(
        fp16, device, mode, framework, vocab, verify, threads, use_io_uring, use_reload_history
    )
    selection = selection_of(only, shard)
    opening = Opening(program, entry, layer_names, limits, storage_options, framework)
    with opened(path, opening) as model:
        return Reader(model, selection, options)
