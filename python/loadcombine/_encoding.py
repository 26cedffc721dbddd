"""How a tokenizer is asked to cut and pad, and what it gives back."""

from dataclasses import dataclass
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from loadcombine import _native
from loadcombine._options import check_choice, checked_count

Side = Literal["right", "left"]
Overflow = Literal["truncate", "warn", "fail"]


@dataclass(frozen=True)
class Truncation:
    """
    Attributes:
        max_length: With the special tokens, which are never cut.
        source: Which text of a pair gives way.
        side: By default the model's.
        overflow: What a longer input does. "warn" keeps it whole.
    """

    max_length: int
    source: Literal["longest", "first", "second"] = "longest"
    side: Side | None = None
    overflow: Overflow = "truncate"


@dataclass(frozen=True)
class Padding:
    """
    Attributes:
        length: By default that of the batch's longest.
        side: By default the model's.
        id: By default the pad token's, else the end token's, else 0.
    """

    length: int | None = None
    multiple_of: int = 1
    side: Side | None = None
    id: int | None = None
    type_id: int = 0


class Options(TypedDict, total=False):
    """The keywords of every call that encodes.

    Attributes:
        add_special_tokens: True by default.
        match_special_tokens: False reads "[SEP]" and its kind in a text as ordinary characters.
        truncation: A length, or False for none. By default as the tokenizer's file says.
        padding: A length, True for the batch's longest, or False for none. Likewise.
        threads: An upper bound for a batch. 0, the default, chooses by the CPUs.
    """

    add_special_tokens: bool
    match_special_tokens: bool
    truncation: Truncation | int | Literal[False] | None
    padding: Padding | int | bool | None
    threads: int


@dataclass(frozen=True, eq=False)
class Batch:
    """int64 matrices with a row for each text, as wide as the longest.

    Attributes:
        mask: 0 for padding, and otherwise 1.
        excess: For each row, how many tokens were beyond the maximum length.
        offsets: If asked for, the start and stop of each token as indexes into its own text.
        word_ids: Likewise, the number of each token's word, or -1.
    """

    ids: NDArray[np.int64]
    mask: NDArray[np.int64]
    type_ids: NDArray[np.int64]
    excess: NDArray[np.uint64]
    offsets: NDArray[np.int64] | None
    word_ids: NDArray[np.int64] | None


def _side(given: Side | None, usual: _native.Side) -> _native.Side:
    check_choice("side", given or usual.name, _native.Side.__members__)
    return _native.Side[given or usual.name]


def _truncation(given: Truncation | int, usual: _native.Side) -> _native.Truncation:
    if not isinstance(given, Truncation):
        given = Truncation(given)
    check_choice("source", given.source, _native.From.__members__)
    check_choice("overflow", given.overflow, _native.Overflow.__members__)
    return _native.Truncation(
        checked_count("truncation", given.max_length),
        _native.From[given.source],
        _side(given.side, usual),
        _native.Overflow[given.overflow],
    )


def _padding(given: Padding | int, usual: _native.Side) -> _native.Padding:
    if not isinstance(given, Padding):
        given = Padding(None if given is True else given)
    return _native.Padding(
        None if given.length is None else checked_count("padding", given.length),
        checked_count("multiple_of", given.multiple_of),
        _side(given.side, usual),
        given.id,
        given.type_id,
    )


def with_changes(tokenizer: _native.Tokenizer, changes: Options) -> _native.EncodeOptions:
    if unknown := changes.keys() - Options.__optional_keys__:
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"there is no option {min(unknown)!r}; these are: {known}")
    options = tokenizer.defaults()
    options.add_special_tokens = bool(changes.get("add_special_tokens", True))
    options.match_special_tokens = bool(changes.get("match_special_tokens", True))
    options.threads = checked_count("threads", changes.get("threads", 0))
    if (truncation := changes.get("truncation")) is not None:
        options.truncation = (
            None if truncation is False else _truncation(truncation, tokenizer.sides()[0])
        )
    if (padding := changes.get("padding")) is not None:
        options.padding = None if padding is False else _padding(padding, tokenizer.sides()[1])
    return options
