import enum
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from loadcombine._remote.tree import RemoteTree

_Path = str | PathLike[str]
_Change = tuple[str, str | None, list[int], list[int], list[str]]
_Converted = tuple[Path, list[Record], list[_Change]]
_Report = tuple[str, str, int, int, int, dict[str, str], int]
_Progress = Callable[[int, int | None], object] | None

VERSION: str
SENTENCEPIECE_FILE_NAMES: list[str]
TOKENIZER_FILE_NAMES: list[str]
TOKENIZER_CONFIG_NAMES: list[str]
USUAL_CHECKPOINT_FILES: list[str]

def parse_hub_name(text: str, /) -> tuple[str, str, str] | None: ...
def hub_cache_folder() -> Path: ...
def cached_commit(repository: str, revision: str, /) -> str | None: ...
def is_about_unfetched_files(warning: str, /) -> bool: ...
def checkpoints_among(names: list[str], /) -> list[str]: ...
def has_parameter_name(name: str, /) -> bool: ...
def side_files_of(path: _Path, /) -> list[str]: ...
def stays_in_folder(name: str, /) -> bool: ...
def is_interrupted() -> bool: ...
def run_command(
    launcher: list[bytes],
    words: list[bytes],
    open_url: Callable[[bytes], tuple[RemoteTree | None, bytes]],
    /,
) -> int: ...
def parse_place(text: str, /) -> tuple[str, int] | None: ...
def parse_size(text: str, /) -> int | None: ...

class RangeLoader:
    @overload
    def __init__(self, contents: bytes, /) -> None: ...
    @overload
    def __init__(self, descriptor: int, path: bytes, /) -> None: ...
    def load(self, ranges: Sequence[tuple[int, int, int | None]], /) -> list[Tensor]: ...

class OutputFile:
    def __init__(self, path: bytes, /) -> None: ...
    def write(self, data: bytes | memoryview, /) -> None: ...
    def commit(self) -> None: ...
    def close(self) -> None: ...

class Device:
    def __init__(
        self,
        backend: str,
        index: int,
        stream: int | None,
        allocator: Callable[[int], tuple[int, object]] | None,
        /,
        one_allocation_per_tensor: bool = False,
    ) -> None: ...

class Tensor:
    dtype: str
    itemsize: int
    shape: list[int]
    lod: list[list[int]]
    cuda_index: int | None
    address: int
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def copy_on_host(self) -> Tensor: ...
    def dlpack(self) -> Any: ...
    def reshaped(self, shape: Sequence[int], /) -> Tensor: ...

class Options:
    check_sums: bool
    verify_mapped: bool
    map_lazily: bool
    map_alignment: int
    threads: int
    use_io_uring: bool
    use_reload_history: bool
    def set_device(self, device: Device, /) -> None: ...
    def set_mode(self, mode: int, /) -> None: ...
    def set_fp16(self) -> None: ...
    def set_dtype(self, name: str, /) -> None: ...
    def keep_dtype(self, pattern: bytes, /) -> None: ...
    def set_exact_vocab(self, is_exact: bool, /) -> None: ...

class Selection:
    def __init__(
        self,
        only: list[bytes] | None,
        rank: int,
        ranks: int,
        rules: list[tuple[bytes, int | None]],
        /,
    ) -> None: ...

# By the record's kind, a value is a Tensor, (tokens, dropped, is_exact) or (rows, height, Tensor).
class Record:
    key: str
    kind: str
    dtype: str
    shape: list[int]
    element_shape: list[int]
    is_raw: bool
    block_elements: int
    nbytes: int
    is_in_stream: bool
    def describe(self) -> str: ...
    def sliced(self, ranges: list[tuple[int, int, int]], /) -> Record: ...

class Limits:
    def __init__(self, settings: str, /) -> None: ...

DEFAULT_PREFETCH_BYTES: int

class LookupPredictor:
    @property
    def is_active(self) -> bool: ...
    def note_lookup(self, position: int, /) -> None: ...

def prefetch_bytes_for(options: Options, selection: Selection, /) -> int: ...

class OpenOptions:
    prefetch_bytes: int
    def __init__(
        self,
        program: _Path | None,
        find_program: bool,
        limits: Limits,
        entry: bytes | None,
        layer_names: bool,
        uint16_as_bfloat16: bool,
        /,
    ) -> None: ...

class ConvertRequest:
    def __init__(
        self,
        source: _Path,
        out: _Path,
        opening: OpenOptions,
        vocab_files: list[tuple[bytes, _Path]],
        dtype: str | None,
        keep_dtype: list[bytes],
        metadata: list[tuple[bytes, bytes]],
        dry_run: bool,
        /,
    ) -> None: ...
    def set_conversion(
        self,
        indexed: bool,
        rules: _Path | None,
        keep_heads: bool | None,
        for_program: _Path | None,
        tokenizer: _Path | None,
        layer_names: bool | None,
        /,
    ) -> None: ...
    def set_tagger(
        self, navec: _Path | None, eps: float | None, padding: int | None, navec_id: str | None, /
    ) -> None: ...
    def convert(
        self,
        open_model: Callable[[bool, bool], Model],
        pack_tokenizer: Callable[[], Attachment] | None,
        progress: _Progress,
        /,
    ) -> _Converted: ...
    def export_tagger(self, progress: _Progress, /) -> _Converted: ...

def match_variables(first: Sequence[bytes], second: Sequence[bytes], /) -> dict[str, str]: ...
def diff(
    first: Model,
    open_first_by_layer: Callable[[], Model] | None,
    second: Model,
    open_second_by_layer: Callable[[], Model] | None,
    layer_names: bool | None,
    rules: _Path | None,
    atol: float,
    rtol: float,
    /,
) -> dict[str, Any]: ...

class HashChecker:
    def __init__(
        self, sums: _Path | None, covers_folder: bool, threads: int, keeps_structure: bool, /
    ) -> None: ...
    def from_path(
        self, path: str, options: OpenOptions, tree: RemoteTree | None, /
    ) -> NestedModel: ...
    def from_memory(self, data: NDArray[np.uint8], options: OpenOptions, /) -> NestedModel: ...
    def from_descriptor(
        self, descriptor: int, name: str, options: OpenOptions, /
    ) -> NestedModel: ...
    def from_stream(
        self, fill: Callable[[memoryview], int], options: OpenOptions, /
    ) -> NestedModel: ...
    # The fields of each FileHash, and the warnings.
    def check(self) -> tuple[list[tuple[Any, ...]], list[str]]: ...
    def verify(
        self, model: Model, options: Options, scan: bool, progress: _Progress, /
    ) -> dict[str, Any]: ...

class Attachment:
    def save(self, path: _Path, /) -> None: ...
    def to_bytes(self) -> bytes: ...

class Model:
    warnings: list[str]
    first_file: str
    @staticmethod
    def from_path(path: str, options: OpenOptions, tree: RemoteTree | None, /) -> Model: ...
    @staticmethod
    def from_memory(data: NDArray[np.uint8], options: OpenOptions, /) -> Model: ...
    @staticmethod
    def from_descriptor(descriptor: int, name: str, options: OpenOptions, /) -> Model: ...
    @staticmethod
    def from_stream(fill: Callable[[memoryview], int], options: OpenOptions, /) -> Model: ...
    def load_record(self, record: Record, options: Options, /) -> Any: ...
    def expect_from_memory(self, program: NDArray[np.uint8], /) -> None: ...
    def contents(
        self, options: Options, selection: Selection, /
    ) -> tuple[list[Record], dict[str, str], int, LookupPredictor]: ...
    def load(
        self, options: Options, selection: Selection, progress: _Progress, /
    ) -> tuple[list[tuple[Record, Any]], _Report]: ...
    def renamed(
        self,
        table: _Path,
        keep_heads: bool | None,
        targets: Sequence[tuple[bytes, Sequence[int], bytes]] | None,
        /,
    ) -> Model: ...
    def selected(self, selection: Selection, /) -> list[Record]: ...
    def allocate(self, specs: Sequence[tuple[str, Sequence[int]]], /) -> list[Tensor]: ...
    def load_into(
        self,
        targets: TargetList,
        strict: bool,
        options: Options,
        selection: Selection,
        progress: _Progress,
        before_writing: Callable[[list[str]], object],
        /,
    ) -> tuple[list[str], list[str], _Report, int]: ...

class SafetensorsFile:
    @overload
    def __init__(self, descriptor: int, path: bytes, uint16_as_bfloat16: bool, /) -> None: ...
    @overload
    def __init__(self, data: bytes, uint16_as_bfloat16: bool, /) -> None: ...
    def names(self) -> list[str]: ...
    def metadata(self) -> dict[str, str] | None: ...
    def types(self) -> list[str]: ...
    def find(self, name: str, /) -> tuple[int, str, list[int], int] | None: ...
    def view(self, position: int, begin: int, end: int, /) -> Tensor | None: ...
    def load_one(
        self, position: int, ranges: list[tuple[int, int, int]], options: Options, /
    ) -> Tensor: ...
    def load_all(self, options: Options, /) -> list[Tensor]: ...

class TargetList:
    def add(
        self,
        name: bytes,
        dtype: str,
        shape: Sequence[int],
        strides: Sequence[int],
        address: int,
        device: Device | None,
        raw_type: bytes,
        /,
    ) -> None: ...

def size_of(dtype: str, /) -> int: ...
def target_of_capsule(
    capsule: object, /
) -> tuple[str, list[int], list[int], int, int | None, object]: ...

class Stream:
    def __init__(
        self,
        model: Model,
        options: Options,
        selection: Selection,
        buffer_bytes: int,
        device: Device | None,
        borrowed: object,
        /,
    ) -> None: ...
    def next(self) -> tuple[Record, Any] | None: ...
    def close(self) -> None: ...
    def progress(self) -> tuple[int, int | None]: ...

def wrap(
    data: NDArray[np.uint8], dtype: str, shape: Sequence[int], lod: Sequence[Sequence[int]], /
) -> Tensor: ...
def mark_as_copied(capsule: object, /) -> None: ...
def wrap_on_gpu(capsule: object, /) -> Tensor: ...

class NestedModel:
    model: Model
    has_tree: bool
    @staticmethod
    def from_path(path: str, options: OpenOptions, tree: RemoteTree | None, /) -> NestedModel: ...
    @staticmethod
    def from_memory(data: NDArray[np.uint8], options: OpenOptions, /) -> NestedModel: ...
    @staticmethod
    def from_descriptor(descriptor: int, name: str, options: OpenOptions, /) -> NestedModel: ...
    @staticmethod
    def from_stream(fill: Callable[[memoryview], int], options: OpenOptions, /) -> NestedModel: ...
    def load(
        self, options: Options, selection: Selection, progress: _Progress, /
    ) -> tuple[list[tuple[Any, ...]], list[tuple[Record, Any]], _Report]: ...

class Writer:
    def set_tree(self, nodes: list[Any], /) -> None: ...
    def add_tensor(self, tensor: Tensor, /) -> None: ...
    def add_deferred(
        self,
        copy: Callable[[], NDArray[np.uint8]],
        dtype: str,
        shape: Sequence[int],
        lod: Sequence[Sequence[int]],
        /,
    ) -> None: ...
    def set_raw_type_of_last(self, name: str, shape: Sequence[int], /) -> None: ...
    def add_selected_rows(self, rows: Sequence[int], height: int, value: Tensor, /) -> None: ...
    def add_vocab(self, tokens: Sequence[bytes], ids: Sequence[int], /) -> None: ...
    def set_index(
        self, names: list[bytes | None], metadata: list[tuple[bytes, bytes]], /
    ) -> None: ...
    def set_plain_names(self, names: list[bytes | None], /) -> None: ...
    def set_cast(self, dtype: str | None, keep_dtype: Sequence[bytes], /) -> None: ...
    def write(self, path: str, fp16: bool, limits: Limits, progress: _Progress, /) -> None: ...

class Side(enum.Enum):
    right = 0
    left = 1

class From(enum.Enum):
    longest = 0
    first = 1
    second = 2

class Overflow(enum.Enum):
    truncate = 0
    warn = 1
    fail = 2

class Truncation:
    overflow: Overflow
    def __init__(self, length: int, source: From, side: Side, overflow: Overflow, /) -> None: ...

class Padding:
    def __init__(
        self, length: int | None, multiple_of: int, side: Side, id: int | None, type_id: int, /
    ) -> None: ...

class EncodeOptions:
    add_special_tokens: bool
    match_special_tokens: bool
    truncation: Truncation | None
    padding: Padding | None
    threads: int
    def want_offsets(self) -> None: ...

class TokenizerOptions:
    def __init__(
        self,
        clean: str | None,
        lowercase: bool | None,
        vocabulary: str | None,
        limits: Limits,
        tiktoken: str | None,
        /,
    ) -> None: ...

_Texts = tuple[str, ...]
_Setting = str | list[str] | None
_Built = tuple[Tokenizer, list[int], list[int], bool]

class Tokenizer:
    @staticmethod
    def from_path(path: _Path, options: TokenizerOptions, /) -> Tokenizer: ...
    @staticmethod
    def from_model(model: Model, options: TokenizerOptions, /) -> Tokenizer: ...
    @staticmethod
    def from_memory(data: NDArray[np.uint8], options: TokenizerOptions, /) -> Tokenizer: ...
    def encode(
        self, text: str, pair: str | None, options: EncodeOptions, /
    ) -> tuple[list[int], int]: ...
    def encode_rows(
        self, texts: _Texts, pairs: _Texts | None, options: EncodeOptions, /
    ) -> tuple[list[NDArray[np.int32]], NDArray[np.uint64]]: ...
    def encode_matrix(
        self, texts: _Texts, pairs: _Texts | None, options: EncodeOptions, /
    ) -> tuple[Any, ...]: ...
    def decode(self, ids: list[int], skip_special_tokens: bool, /) -> str: ...
    def defaults(self) -> EncodeOptions: ...
    def sides(self) -> tuple[Side, Side]: ...
    def size(self) -> int: ...
    def special_ids(self) -> tuple[int | None, ...]: ...
    def id_of(self, token: str, /) -> int | None: ...
    def token_of(self, id: int, /) -> str | None: ...
    def warnings(self) -> list[str]: ...
    def pack(self) -> Attachment: ...

def load_conditioner(
    source: _Path,
    added_tokens: list[str],
    type_tokens: list[str] | None,
    pinyin: _Path | None,
    keep_han: bool,
    legacy: bool | None,
    max_len: int | None,
    overflow: str | None,
    /,
) -> _Built: ...
def read_token_list(path: _Path, /) -> list[str]: ...
def parse_settings(yaml: str, /) -> dict[str, _Setting]: ...
def read_settings(path: _Path, limits: Limits, /) -> dict[str, _Setting]: ...
def keys_of_class(name: str, /) -> list[tuple[str, _Setting, str]]: ...
def template_of(name: str, keys: list[tuple[str, _Setting, str]], /) -> str: ...
def build_tokenizer(settings: dict[str, _Setting], folder: _Path, limits: Limits, /) -> _Built: ...

class Tagger:
    @staticmethod
    def from_model(model: Model, maps: bool, /) -> Tagger: ...
    def kind(self) -> str: ...
    def tag_texts(self, texts: _Texts, threads: int, row: type, /) -> list[list[Any]]: ...
    def tag_sentences(self, words: list[_Texts], threads: int, row: type, /) -> list[list[Any]]: ...

def split_words(text: str, /) -> list[tuple[int, int]]: ...
def check_is_no_pack(path: _Path, limits: Limits, /) -> None: ...
