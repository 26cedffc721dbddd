"""Text to ids and back."""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Iterable, Mapping, Set
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from loadcombine import _native
from loadcombine._encoding import Batch, Options, with_changes
from loadcombine._errors import LengthWarning, warn_each
from loadcombine._hub import with_download
from loadcombine._options import Limits, checked_count, limits_of
from loadcombine._registry import build
from loadcombine._remote import is_url
from loadcombine._sources import Opening, Path, Source, opened

if TYPE_CHECKING:
    from typing_extensions import Unpack

Cleaning = Literal["none", "whitespace", "lower", "canonicalize"]
Texts = str | Iterable[str]


def _open(
    source: Source, options: _native.TokenizerOptions, limits: Limits | None
) -> _native.Tokenizer:
    if is_url(source):
        with opened(source, Opening(limits=limits)) as model:
            return _native.Tokenizer.from_model(model, options)
    if isinstance(source, str | os.PathLike):
        path = os.fspath(source)
        return with_download(path, "tokenizer", lambda: _native.Tokenizer.from_path(path, options))
    data = source.read() if hasattr(source, "read") else source
    return _native.Tokenizer.from_memory(np.frombuffer(data, np.uint8), options)


class Tokenizer:
    """Text to ids and back. `Tokenizer.load` makes one.

    It never changes, keeps no file open, and may be used from many threads at once. It can be
    pickled.

    Attributes:
        start_id, end_id, pad_id, unknown_id, comma_id: Each None where there is no such token.
    """

    start_id: int | None
    end_id: int | None
    pad_id: int | None
    unknown_id: int | None
    comma_id: int | None

    def __init__(self, native: _native.Tokenizer) -> None:
        self._native = native
        self._defaults = native.defaults()
        ids = native.special_ids()
        self.start_id, self.end_id, self.pad_id, self.unknown_id, self.comma_id = ids

    @staticmethod
    def load(
        source: Source,
        *,
        clean: Cleaning | None = None,
        lowercase: bool | None = None,
        vocabulary: str | None = None,
        limits: Limits | None = None,
        tiktoken: str | None = None,
    ) -> Tokenizer:
        """Reads a tokenizer, and gives a LoadWarning for whatever seems wrong with its files.

        Args:
            source: A tokenizer.json, vocab.txt, vocab.json, merges, SentencePiece or tiktoken file,
                a folder with one, a hub name, a combined file or its URL, the registry's YAML
                settings, or the bytes of a file that needs no other.
            clean: What is done to each text first.
            lowercase: For a bare WordPiece vocabulary, overrides the detected casing.
            vocabulary: The vocabulary record to use, in a model that has several.
            limits: As for `loadcombine.load`.
            tiktoken: For a tiktoken file, whose pattern and special tokens to use: "qwen", "kimi",
                "llama3", "llama4", "r50k_base", "cl100k_base" or "o200k_base".

        Raises:
            loadcombine.Error: It cannot be read, or has a component that is not supported.
        """
        options = _native.TokenizerOptions(
            clean, lowercase, vocabulary, limits_of(limits), tiktoken
        )
        if isinstance(source, str | os.PathLike) and str(source).lower().endswith(
            (".yaml", ".yml")
        ):
            if not isinstance(built := build(source, limits=limits), Tokenizer):
                raise TypeError(f"{source} describes a {type(built).__name__}, not a Tokenizer")
            if clean is None and lowercase is None and vocabulary is None and tiktoken is None:
                return built
            source = built._native.pack().to_bytes()
        tokenizer = Tokenizer(_open(source, options, limits))
        tokenizer._report_warnings()
        return tokenizer

    def encode(self, text: str, pair: str | None = None, **options: Unpack[Options]) -> list[int]:
        """The ids of one text, or of a pair.

        Keywords:
            add_special_tokens: True by default.
            match_special_tokens: False reads special tokens such as "[SEP]" as ordinary text.
            truncation: A length or a `Truncation`, or False for none. By default as the
                tokenizer's file says.
            padding: A length or a `Padding`, True for the batch's longest, or False for none.
                By default as the tokenizer's file says.
            threads: An upper bound for a batch. 0, the default, chooses by the CPUs.

        Raises:
            loadcombine.Error: The text cannot be encoded, or cannot be truncated as asked.
            UnicodeEncodeError: It has a lone surrogate.
        """
        chosen = with_changes(self._native, options) if options else self._defaults
        ids, excess = self._native.encode(text, pair, chosen)
        if excess:
            _warn_about_excess(chosen, [excess])
        return ids

    def encode_batch(
        self, texts: Texts, pairs: Texts | None = None, **options: Unpack[Options]
    ) -> list[NDArray[np.int32]]:
        """The ids of each text, by several threads. Keywords and errors are as for `encode`."""
        chosen = with_changes(self._native, options)
        rows, excess = self._native.encode_rows(*self._inputs(texts, pairs), chosen)
        _warn_about_excess(chosen, excess)
        return rows

    def __call__(
        self,
        texts: Texts,
        pairs: Texts | None = None,
        *,
        offsets: bool = False,
        **options: Unpack[Options],
    ) -> Batch:
        """As `encode_batch`, but gives matrices ready for a model. One string gives one row."""
        chosen = with_changes(self._native, options)
        if offsets:
            chosen.want_offsets()
        batch = Batch(*self._native.encode_matrix(*self._inputs(texts, pairs), chosen))
        _warn_about_excess(chosen, batch.excess)
        return batch

    def decode(self, ids: Iterable[int], *, skip_special_tokens: bool = True) -> str:
        """The text of these ids. Raises loadcombine.Error for an id that no token has."""
        return self._native.decode(
            [checked_count("an id", each) for each in ids], bool(skip_special_tokens)
        )

    def __len__(self) -> int:
        return self.vocab_size

    @property
    def vocab_size(self) -> int:
        """One more than the highest id, added tokens included."""
        return self._native.size()

    def id_of(self, token: str) -> int | None:
        """None if there is no such token."""
        return self._native.id_of(token)

    def token_of(self, id: int) -> str | None:
        """None if no token has this id."""
        return self._native.token_of(operator.index(id))

    def save(self, path: Path) -> None:
        """Writes a combined file with nothing else, atomically. `convert` stores it beside weights.

        Raises:
            loadcombine.Error: The file cannot be written.
        """
        self._native.pack().save(path)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_native": self._native.pack().to_bytes(), "_defaults": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        Tokenizer.__init__(self, Tokenizer.load(state["_native"])._native)

    def _inputs(
        self, texts: Texts, pairs: Texts | None
    ) -> tuple[tuple[str, ...], tuple[str, ...] | None]:
        return _as_tuple(texts), None if pairs is None else _as_tuple(pairs)

    def _report_warnings(self) -> None:
        warn_each(self._native.warnings(), stacklevel=3)


def _as_tuple(texts: Texts) -> tuple[str, ...]:
    if isinstance(texts, Mapping | Set):
        raise TypeError(f"expected a str or a list of them, not a {type(texts).__name__}")
    return (texts,) if isinstance(texts, str | bytes) else tuple(texts)


def _warn_about_excess(options: _native.EncodeOptions, excess: Any) -> None:
    if options.truncation is None or options.truncation.overflow != _native.Overflow.warn:
        return
    if len(rows := np.flatnonzero(excess)):
        more = f", as are {len(rows) - 1} more" if len(rows) > 1 else ""
        message = f"text {rows[0]} is {excess[rows[0]]} tokens too long, and is kept whole{more}"
        warnings.warn(message, LengthWarning, stacklevel=3)
