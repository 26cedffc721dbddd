"""Rewriting a model as another file, without holding it in memory."""

import os
import pathlib
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from loadcombine import _native
from loadcombine._errors import LoadWarning
from loadcombine._options import Limits, limits_of
from loadcombine._remote import is_url
from loadcombine._sources import Opening, Path, Program, Source, opened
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
    """The file that `convert` wrote, or in a dry run would write.

    Attributes:
        names: Of its records, in order.
        changes: What `rename` did.
    """

    path: pathlib.Path
    names: list[str]
    changes: list[Change]


def _is_same_file(source: Source, out: Path) -> bool:
    is_file = isinstance(source, str | os.PathLike) and os.path.isfile(source)
    return is_file and os.path.exists(out) and os.path.samefile(source, out)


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

    Other threads run meanwhile. What is left out or lost on the way gives a LoadWarning.

    Args:
        out: A .safetensors or .pdparams file, or with any other suffix a combined one. It holds the
            old content or the new, whatever fails.
        indexed: False writes a combined file byte for byte as Paddle would.
        dtype: The name of a floating type for all floating tensors, such as "bfloat16".
        keep_dtype: Names or shell patterns of the tensors that `dtype` leaves as they are.
        rename: A preset's name, "auto" for the preset of the model's config, or a file of rules.
        keep_heads: Overrules the table on the pre-training heads.
        for_program: A Paddle program whose variables are written, so that it loads `out`.
        vocabs: vocab.txt or vocab.json files to add, or to replace vocabularies with, by name.
        tokenizer: One to store whole in a combined file, or what `Tokenizer.load` takes.
        navec: Exports `path`, a slovnet pack or state dict, as a tagger with these embeddings. A
            state dict's `vocabs` are "shape", "tag" or "rel", and without this "word".
        eps: Of such a state dict's batch norms. By default 1e-5.
        padding: Of its convolutions, to be checked.
        navec_id: Of the embeddings that it was trained with, to be checked.
        metadata: Strings to carry besides the model's own.
        dry_run: Check all but the payloads, and write nothing.
        layer_names: By default true, unless `out` is a combined file.

    Raises:
        loadcombine.Error: The model cannot be read, or cannot be written in this form.
    """
    if is_url(out):
        raise ValueError("a URL cannot be written to: write a file, and upload that")
    if keep_heads is not None and rename is None:
        raise ValueError("keep_heads goes with rename")
    options = _native.ConvertOptions(
        bool(indexed), dtype, to_byte_pairs(metadata), rename, keep_heads, for_program, dry_run
    )
    for pattern in [keep_dtype] if isinstance(keep_dtype, str) else keep_dtype:
        options.keep_dtype(to_bytes(pattern))
    opening = Opening(entry=entry, limits=limits).native()
    tagger = _native.TaggerExportOptions(navec, dict(vocabs or {}), eps, padding, navec_id, opening)
    for name, file in ({} if tagger.is_wanted() else vocabs or {}).items():
        if repeats := options.add_vocab_file(to_bytes(name), file, limits_of(limits)):
            message = f"{os.fspath(file)}: dropped {repeats} of its tokens, which come again later"
            warnings.warn(message, LoadWarning, stacklevel=2)
    if tokenizer is not None:
        if _is_same_file(tokenizer, out) and not _is_same_file(path, out):
            raise ValueError(f"{out}: the tokenizer is read from this; write to another file")
        if not isinstance(tokenizer, Tokenizer):
            tokenizer = Tokenizer.load(tokenizer, limits=limits)
        options.attach(tokenizer._native.pack())
    if layer_names is None:
        layer_names = not _native.is_combined_name(out)
    is_local = isinstance(path, str | os.PathLike) and not is_url(path)
    if is_local and not tagger.is_wanted():
        _native.check_is_no_pack(path)
    with (
        nullcontext(tagger.export(path, out))
        if tagger.is_wanted()
        else opened(path, Opening(program, entry, layer_names, limits, storage_options))
    ) as model:
        written, records, changes, messages = model.convert(
            path if is_local else "-", out, options, progress
        )
    for message in messages:
        warnings.warn(message, LoadWarning, stacklevel=2)
    return Converted(
        written,
        [record.key for record in records],
        [Change(old, new, tuple(a), tuple(b), tuple(steps)) for old, new, a, b, steps in changes],
    )
