"""How a tokenizer is asked to truncate and pad, and what it gives back."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from loadcombine import _native
from loadcombine._options import check_choice, checked_count

Side = Literal["right", "left"]
Overflow = Literal["truncate", "warn", "fail"]


@dataclass(frozen=True)
class Truncation:
    """How to truncate inputs. The call that is given it raises ValueError for a wrong field.

    Attributes:
        max_length: Includes the special tokens, which are never removed.
        source: Which text of a pair is truncated.
        side: By default the model's.
        overflow: What happens to a longer input. "warn" keeps it whole.
    """

    max_length: int
    source: Literal["longest", "first", "second"] = "longest"
    _: KW_ONLY
    side: Side | None = None
    overflow: Overflow = "truncate"


@dataclass(frozen=True)
class Padding:
    """How to pad rows. The call that is given it raises ValueError for a wrong field.

    Attributes:
        length: By default that of the batch's longest.
        multiple_of: The length is rounded up to a multiple of this.
        side: By default the model's.
        id: By default the pad token's, else the end token's, else 0.
        type_id: The type id of the padding.
    """

    length: int | None = None
    multiple_of: int = 1
    side: Side | None = None
    _: KW_ONLY
    id: int | None = None
    type_id: int = 0


class Options(TypedDict, total=False):
    """The keywords of every call that encodes. `Tokenizer.encode` describes them."""

    add_special_tokens: bool
    match_special_tokens: bool
    truncation: Truncation | int | Literal[False] | None
    padding: Padding | int | bool | None
    threads: int


@dataclass(frozen=True, eq=False)
class Batch:
    """What calling a tokenizer gives: a row for each text, as wide as the longest.

    The arrays are the caller's own, and outlive the tokenizer.

    Attributes:
        ids: The tokens.
        type_ids: Which text of a pair each token is from, as the model numbers them.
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


def _side(given: Side | None, default: _native.Side) -> _native.Side:
    check_choice("side", given or default.name, _native.Side.__members__)
    return _native.Side[given or default.name]


def _truncation(given: Truncation | int, default: _native.Side) -> _native.Truncation:
    if not isinstance(given, Truncation):
        given = Truncation(given)
    check_choice("source", given.source, _native.From.__members__)
    check_choice("overflow", given.overflow, _native.Overflow.__members__)
    return _native.Truncation(
        checked_count("truncation", given.max_length),
        _native.From[given.source],
        _side(given.side, default),
        _native.Overflow[given.overflow],
    )


def _padding(given: Padding | int, default: _native.Side) -> _native.Padding:
    if not isinstance(given, Padding):
        given = Padding(None if given is True else given)
    return _native.Padding(
        None if given.length is None else checked_count("padding", given.length),
        checked_count("multiple_of", given.multiple_of),
        _side(given.side, default),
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
