"""Whether two models are the same."""

import math
import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn, TypeAlias, TypeVar

from loadcombine import _native
from loadcombine._errors import Error, LoadWarning, warn_each
from loadcombine._options import Limits
from loadcombine._sources import Opening, Path, Program, Source, open_model

Layout: TypeAlias = Literal["same", "reshaped", "transposed"]

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Pair:
    """A record of the first model, and the one of the second that it was compared with.

    Attributes:
        by: How the pair was made. "content" and "duplicate" rest on equal values alone.
        layout: How the second is laid out, relative to the first.
        equal: Whether the values agree in that layout, within the tolerance.
        ambiguous: Other tensors have these values too, so the choice was arbitrary.
        largest: The largest absolute difference, also if it is within the tolerance.
    """

    first: str
    second: str
    by: Literal[
        "name",
        "position",
        "layer_name",
        "variable_name",
        "deepcopy",
        "prefix",
        "content",
        "duplicate",
    ]
    layout: Layout
    equal: bool
    ambiguous: bool
    largest: float


@dataclass(frozen=True)
class Difference:
    """One way in which a record differs.

    Attributes:
        kind: "missing" is from the second model, and "surplus" in it.
        first, second: What each has, for "kind", "shape" and "dtype".
        count, total: For "values" and "tokens", how many differ, of how many.
        largest: For "values", the largest absolute difference.
        relative: For "values" across dtypes, the norm of the difference over that of the first.
        layout: The layout that explains a difference of "shape" or "values", if not "same".
        found_as: The name under which the other model has this record's values.
        constant: What only one model has looks like a counter or a constant, and not a weight.
    """

    name: str
    kind: Literal["missing", "surplus", "kind", "shape", "dtype", "lod", "values", "tokens"]
    first: str | None
    second: str | None
    count: int
    total: int
    largest: float
    relative: float | None
    layout: Layout
    found_as: str | None
    constant: bool


@dataclass(frozen=True)
class Comparison:
    """What `diff` found. Test `same`, and print it for the answer in words.

    Attributes:
        verdict: "same" if names pair all and the values agree. "same_weights" if each has the
            other's weights, in a form that was bound to differ. "rearranged" if each has the
            other's values, but under other names, layouts or dtypes. "unknown" if batch norms seem
            to be folded in one. Otherwise "different".
        summary: The answer in one line.
        notes: What the answer rests on, and what to try next.
        accepted: What does not count as a difference, such as dtypes under a tolerance.
        dropped: The records of the first model that `rename` left out.
    """

    verdict: Literal["same", "same_weights", "rearranged", "unknown", "different"]
    summary: str
    notes: list[str]
    pairs: list[Pair] = field(repr=False)
    differences: list[Difference] = field(repr=False)
    accepted: list[Difference] = field(repr=False)
    dropped: list[str] = field(repr=False)

    @property
    def same(self) -> bool:
        """Whether there is no difference, as for the verdicts "same" and "same_weights"."""
        return not self.differences

    def __bool__(self) -> NoReturn:
        raise TypeError("a Comparison is neither true nor false: test its `same`")

    def __str__(self) -> str:
        return "\n".join([self.summary, *(f"note: {note}" for note in self.notes)])


def _for_each_model(value: _Value | tuple[_Value, _Value]) -> tuple[_Value, _Value]:
    if not isinstance(value, tuple):
        return value, value
    first, second = value
    return first, second


def _opener_by_layer(
    source: Source, opening: Opening, model: _native.Model, cleanup: ExitStack
) -> Callable[[], _native.Model] | None:
    """Only a path can be opened twice."""
    if not isinstance(source, str | os.PathLike) or source == "-":
        return None

    def open_by_layer() -> _native.Model:
        try:
            return open_model(source, replace(opening, layer_names=True), cleanup)
        except Error as error:
            warnings.warn(f"the layers' names are not used: {error}", LoadWarning, stacklevel=3)
            return model

    return open_by_layer


def diff(
    a: Source,
    b: Source,
    rename: Path | None = None,
    atol: float = 0,
    rtol: float = 0,
    *,
    program: Program | tuple[Program, Program] = None,
    entry: str | tuple[str | None, str | None] | None = None,
    layer_names: bool | None = None,
    limits: Limits | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Comparison:
    """Tells whether two models are the same. Arguments that are not listed are those of `load`.

    The models may have any formats, and are not loaded into memory. Records pair by their names,
    by the Paddle variables that they stand for, without a prefix such as "module.", and at last by
    their content. Other threads run meanwhile.

    Args:
        a, b: Whatever `load` takes.
        rename: A preset's name, "auto" or a file of rules, to apply to `a` first.
        atol, rtol: As in `numpy.isclose(a, b, equal_nan=True)`. With either, dtypes may differ.
        program, entry: One for both models, or a tuple with one for each.
        layer_names: By default true with `rename`, or if that helps the names to pair.

    Raises:
        loadcombine.Error: A model cannot be read, or the rules cannot be applied.
    """
    if not all(math.isfinite(each) and each >= 0 for each in (atol, rtol)):
        raise ValueError("atol and rtol must be finite and not negative")
    if isinstance(a, str) and isinstance(b, str) and a == b == "-":
        raise ValueError("only one model can come from standard input")
    by_layer = None if layer_names is None else bool(layer_names)
    programs: tuple[Program, Program] = _for_each_model(program)
    entries: tuple[str | None, str | None] = _for_each_model(entry)

    with ExitStack() as cleanup:
        inputs = []
        for source, its_program, its_entry in zip((a, b), programs, entries, strict=True):
            opening = Opening(its_program, its_entry, bool(by_layer), limits, storage_options)
            opening = opening.for_reading()
            model = open_model(source, opening, cleanup)
            warn_each(model.warnings, stacklevel=2)
            inputs.append((model, _opener_by_layer(source, opening, model, cleanup)))
        found = _native.diff(*inputs[0], *inputs[1], by_layer, rename, float(atol), float(rtol))

    warn_each(found.pop("warnings"), stacklevel=2)
    for key, kind in {"pairs": Pair, "differences": Difference, "accepted": Difference}.items():
        found[key] = [kind(*fields) for fields in found[key]]
    return Comparison(**found)
