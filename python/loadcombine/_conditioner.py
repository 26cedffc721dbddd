"""Lyrics and prompts for a Llama SentencePiece model."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Iterable, Set
from typing import TYPE_CHECKING, Any, Literal

from loadcombine import _native
from loadcombine._encoding import Options, Overflow
from loadcombine._hub import with_download
from loadcombine._options import checked_count
from loadcombine._sources import Path
from loadcombine._tokenizer import Texts, Tokenizer

if TYPE_CHECKING:
    from typing_extensions import Unpack

TokenList = Path | Iterable[str]


def _token_list(given: TokenList) -> list[str]:
    if isinstance(given, Set):
        raise TypeError("ids follow the order of the tokens, and a set has none")
    return _native.read_token_list(given) if isinstance(given, str | os.PathLike) else list(given)


class Conditioner(Tokenizer):
    """A tokenizer that writes Han characters as pinyin, starts with <s> and pads with </s>.

    None counts as an empty text. Threads and pickling are as for any `Tokenizer`.

    Attributes:
        type_token_ids: The ids of the type tokens that are in the vocabulary, in order.
        structure_ids: The pad id, and then those of the added tokens that look like "[verse]".
    """

    type_token_ids: list[int]
    structure_ids: list[int]

    def __init__(
        self,
        source: Path,
        *,
        added_tokens: TokenList = (),
        type_tokens: TokenList | None = None,
        pinyin: Path | Literal[False] | None = None,
        legacy: bool | None = None,
        max_len: int | None = None,
        overflow: Overflow | None = None,
    ) -> None:
        """An omitted argument takes a stored conditioner's value, or else the default given here.

        Args:
            source: A SentencePiece model, a folder or hub name with one, or a stored conditioner.
            added_tokens: Tokens that are never split, or a YAML file that lists them.
            type_tokens: Likewise. One that is not in the vocabulary gives a warning.
            pinyin: The folder with pypinyin's tables, by default that of the installed package.
                False keeps Han characters.
            legacy: Whether a dummy space follows each added token. As the model's config says, or
                else true.
            max_len: The most tokens in a text. By default 3000.
            overflow: What happens to a longer text. "warn" keeps it whole.

        Raises:
            loadcombine.Error: The model, a list or the tables cannot be read.
        """
        if max_len is not None:
            checked_count("max_len", max_len)
        if isinstance(pinyin, bool) and pinyin:
            pinyin = None
        added = _token_list(added_tokens)
        types = None if type_tokens is None else _token_list(type_tokens)

        def load(tables: Path | None) -> _native._Built:
            return _native.load_conditioner(
                source,
                added,
                types,
                tables or pinyin or None,
                pinyin is False,
                legacy,
                max_len,
                overflow,
            )

        self._build(os.fspath(source), load)

    @staticmethod
    def load(source: Path, **options: Any) -> Conditioner:
        """The same as calling the class."""
        return Conditioner(source, **options)

    def encode(
        self, text: str | None, pair: str | None = None, **options: Unpack[Options]
    ) -> list[int]:
        """As `Tokenizer.encode`. With no pinyin tables, Han characters raise loadcombine.Error."""
        return super().encode("" if text is None else text, pair, **options)

    def _build(self, source: str, load: Callable[[str | None], _native._Built]) -> None:
        """`load` takes a folder of tables, to use where the caller gave none."""
        built = with_download(source, "sentencepiece", lambda: load(None))
        *_, lacks_tables = built
        if lacks_tables and (package := importlib.util.find_spec("pypinyin")) and package.origin:
            built = load(os.path.dirname(package.origin))
        native, self.type_token_ids, self.structure_ids, _ = built
        Tokenizer.__init__(self, native)
        self._report_warnings()

    def _inputs(
        self, texts: Texts, pairs: Texts | None
    ) -> tuple[tuple[str, ...], tuple[str, ...] | None]:
        texts, pairs = super()._inputs([""] if texts is None else texts, pairs)
        return tuple("" if text is None else text for text in texts), pairs
