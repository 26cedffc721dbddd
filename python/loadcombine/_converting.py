"""Rewriting a model as another file, without holding it in memory."""

import os
import pathlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from loadcombine import _native
from loadcombine._options import Limits
from loadcombine._remote import is_url
from loadcombine._sources import Opening, Path, Program, Source, open_model
from loadcombine._tokenizer import Tokenizer
from loadcombine._values import to_byte_pairs, to_bytes


@dataclass(frozen=True)
class Change:
    """What the rules did to one tensor.

    Attributes:
        new_name: None if it was dropped.
        steps: The verbs other than "rename" that acted on it, in order.
    """

    name: str
    new_name: str | None
    shape: tuple[int, ...]
    new_shape: tuple[int, ...]
    steps: tuple[str, ...]


@dataclass(frozen=True)
class Converted:
    """The file that `convert` or `export_tagger` wrote, or in a dry run would write.

    Attributes:
        names: The names of its records, in order.
        changes: What `rename` did.
    """

    path: pathlib.Path
    names: list[str]
    changes: list[Change]


def _path_or_none(source: Source) -> Path | None:
    return source if isinstance(source, str | os.PathLike) else None


def _request(
    path: Source,
    out: Path,
    opening: Opening,
    vocabs: Mapping[str, Path] | None,
    dtype: str | None,
    keep_dtype: str | Iterable[str],
    metadata: Mapping[str, str] | None,
    dry_run: bool,
) -> _native.ConvertRequest:
    if is_url(out):
        raise ValueError("a URL cannot be written to: write a file, and upload that")
    return _native.ConvertRequest(
        _path_or_none(path) or "",
        out,
        opening.native(),
        [(to_bytes(name), file) for name, file in (vocabs or {}).items()],
        dtype,
        [*map(to_bytes, [keep_dtype] if isinstance(keep_dtype, str) else keep_dtype)],
        to_byte_pairs(metadata),
        dry_run,
    )


def _converted(result: "_native._Converted") -> Converted:
    written, records, changes = result
    return Converted(
        written,
        [record.key for record in records],
        [Change(old, new, tuple(a), tuple(b), tuple(steps)) for old, new, a, b, steps in changes],
    )


def convert(
    path: Source,
    out: Path,
    *,
    indexed: bool = True,
    dtype: str | None = None,
    keep_dtype: str | Iterable[str] = (),
    rename: Path | None = None,
    keep_heads: bool | None = None,
    for_program: Path | None = None,
    vocabs: Mapping[str, Path] | None = None,
    tokenizer: Tokenizer | Source | None = None,
    navec: Path | None = None,
    eps: float | None = None,
    padding: int | None = None,
    navec_id: str | None = None,
    metadata: Mapping[str, str] | None = None,
    dry_run: bool = False,
    program: Program = None,
    entry: str | None = None,
    layer_names: bool | None = None,
    progress: Callable[[int, int | None], object] | None = None,
    limits: Limits | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Converted:
    """Does what `loadcombine convert` does. Arguments that are not listed are those of `load`.

    Other threads run meanwhile. What is left out or lost on the way gives a LoadWarning. Ctrl-C,
    or a warning that is raised as an error, keeps the old file.

    Args:
        out: A .safetensors or .pdparams file, or with any other suffix a combined one. It holds the
            old content or the new, whatever fails.
        indexed: False writes a combined file byte for byte as Paddle would.
        dtype: The name of a floating type for all floating tensors, such as "bfloat16".
        keep_dtype: Names or shell patterns of the tensors that `dtype` leaves as they are.
        rename: A preset's name, "auto" for the preset of the model's config, or a file of rules.
        keep_heads: Keeps or drops the pre-training heads, whatever the rules say.
        for_program: A Paddle program whose variables are written, so that it loads `out`.
        vocabs: vocab.txt or vocab.json files to add, or to replace vocabularies with, by name.
        tokenizer: One to store whole in a combined file, or what `Tokenizer.load` takes.
        navec, eps, padding, navec_id: With any of these, the call is one of `export_tagger`.
        metadata: Strings to carry besides the model's own.
        dry_run: Check all but the payloads, and write nothing.
        layer_names: By default true, unless `out` is a combined file.

    Raises:
        loadcombine.Error: The model cannot be read, or cannot be written in this form.
    """
    if keep_heads is not None and rename is None:
        raise ValueError("keep_heads goes with rename")
    opening = Opening(program, entry, False, limits, storage_options).for_reading(not dry_run)
    request = _request(path, out, opening, vocabs, dtype, keep_dtype, metadata, dry_run)
    request.set_conversion(
        bool(indexed),
        rename,
        keep_heads,
        for_program,
        _path_or_none(tokenizer),
        None if layer_names is None else bool(layer_names),
    )
    request.set_tagger(navec, eps, padding, navec_id)
    cleanup = ExitStack()
    models = []  # Each keeps the caller's buffer or stream alive.

    def open_input(by_layer: bool, for_paddle: bool) -> _native.Model:
        wanted = replace(
            opening, layer_names=by_layer, framework="paddle" if for_paddle else "numpy"
        )
        models.append(open_model(path, wanted, cleanup))
        return models[-1]

    def pack_tokenizer() -> _native.Attachment:
        if isinstance(tokenizer, Tokenizer):
            return tokenizer._native.pack()
        return Tokenizer.load(tokenizer, limits=limits)._native.pack()

    with cleanup:
        packer = None if tokenizer is None else pack_tokenizer
        return _converted(request.convert(open_input, packer, progress))


def export_tagger(
    path: Path,
    out: Path,
    *,
    navec: Path | None = None,
    vocabs: Mapping[str, Path] | None = None,
    eps: float | None = None,
    padding: int | None = None,
    navec_id: str | None = None,
    dtype: str | None = None,
    keep_dtype: str | Iterable[str] = (),
    metadata: Mapping[str, str] | None = None,
    dry_run: bool = False,
    entry: str | None = None,
    progress: Callable[[int, int | None], object] | None = None,
    limits: Limits | None = None,
) -> Converted:
    """Writes a slovnet model and its embeddings as one combined file, for `Tagger.load`.

    Arguments that are not listed are those of `convert`. Other threads run meanwhile.

    Args:
        path: A slovnet pack, or a state dict in any checkpoint format.
        navec: The navec pack. A state dict that holds its embeddings can do without it.
        vocabs: A state dict's vocabularies, as files with one item a line: "shape", "tag" or
            "rel", and "word" if there is no `navec`.
        eps: The epsilon of a state dict's batch norms. By default 1e-5.
        padding: Checks that its convolutions have this padding.
        navec_id: Checks that the navec pack has this id.

    Raises:
        loadcombine.Error: A part cannot be read, is missing, or does not match the others.
    """
    opening = Opening(entry=entry, limits=limits)
    request = _request(os.fspath(path), out, opening, vocabs, dtype, keep_dtype, metadata, dry_run)
    request.set_tagger(navec, eps, padding, navec_id)
    return _converted(request.export_tagger(progress))
