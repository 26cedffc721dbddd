"""slovnet's Russian taggers, exported to one file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from loadcombine import _native
from loadcombine._options import Limits, check_choice, checked_count, limits_of
from loadcombine._remote import is_url
from loadcombine._sources import Opening, Source, opened


class Span(NamedTuple):
    """A named entity of a type such as "PER". `start` and `stop` are indexes into the text."""

    text: str
    start: int
    stop: int
    type: str


class MorphToken(NamedTuple):
    """A word with its part of speech and features. `start` and `stop` are as in a `Span`."""

    text: str
    start: int
    stop: int
    pos: str
    feats: dict[str, str]


class SyntaxToken(NamedTuple):
    """A word with its relation to `head`, which is a word's number from 1, or 0 for the root.

    `start` and `stop` are as in a `Span`.
    """

    text: str
    start: int
    stop: int
    head: int
    rel: str


ROW_TYPES = {"entities": Span, "morphology": MorphToken, "syntax": SyntaxToken}


def split_words(text: str) -> list[tuple[int, int]]:
    """The start and stop of each word, as razdel has them. Errors are as for a `Tagger`."""
    return _native.split_words(text)


class Tagger:
    """Tags Russian text. `Tagger.load` makes one.

    It never changes, and may be used from many threads at once. Tagging raises loadcombine.Error
    for a text past a limit, and UnicodeEncodeError for one with a lone surrogate.

    Attributes:
        kind: "entities", which gives a Span for each; or "morphology" or "syntax", which take one
            sentence as a text and give a MorphToken or a SyntaxToken for each word.
    """

    kind: str

    def __init__(self, native: _native.Tagger) -> None:
        self._native = native
        self.kind = native.kind()

    @staticmethod
    def load(
        source: Source,
        *,
        mode: Literal["copy", "map"] = "copy",
        limits: Limits | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> Tagger:
        """Opens what `export_tagger` wrote.

        Arguments and errors are as for `loadcombine.load`. With "map", the file must not be
        rewritten in place while the tagger lives.
        """
        check_choice("mode", mode, ("copy", "map"))
        if isinstance(source, str | os.PathLike) and not is_url(source):
            _native.check_not_a_pack(source, limits_of(limits))
        with opened(source, Opening(limits=limits, storage_options=storage_options)) as model:
            return Tagger(_native.Tagger.from_model(model, mode == "map"))

    def __call__(self, text: str) -> list[Any]:
        """The spans or tokens of one text, in order."""
        return self.tag_batch((text,))[0]

    def tag_batch(self, texts: Iterable[str], *, threads: int = 0) -> list[list[Any]]:
        """A list for each text. `threads` is an upper bound, and 0 chooses by the CPUs."""
        return self._native.tag_texts(
            _not_one_text(texts), checked_count("threads", threads), ROW_TYPES[self.kind]
        )

    def tag_words(self, sentences: Iterable[Iterable[str]], *, threads: int = 0) -> list[list[Any]]:
        """For sentences that are split already. Offsets are as if single spaces joined them."""
        words = [_not_one_text(sentence) for sentence in sentences]
        return self._native.tag_sentences(
            words, checked_count("threads", threads), ROW_TYPES[self.kind]
        )


def _not_one_text(texts: Iterable[str]) -> tuple[str, ...]:
    if isinstance(texts, str):
        raise TypeError("expected a list of strings, and not one string")
    return tuple(texts)
