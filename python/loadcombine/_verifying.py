"""Checking that a model is intact, without keeping any of it in memory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from loadcombine._errors import warn_each
from loadcombine._hashes import FileHash, hash_checker
from loadcombine._options import Limits, Settings, VocabMode
from loadcombine._sources import Opening, Path, Program, Source, opened


@dataclass(frozen=True)
class Finding:
    """What a scan found in one tensor. Counts and positions are in elements, in row-major order.

    Attributes:
        name: The tensor's.
        elements: How many it has.
        nans: A complex number counts once, and as a NaN if either part is one.
        infinities: Of either sign.
        first_not_finite: The position of the first of those two.
        zeros: Only those in long runs, or all of a tensor that has nothing else.
        longest_zero_run: Its length.
        longest_zero_run_start: Its position.
        is_expected: It is all zeros, and of a kind that starts so, such as a bias. No warning names
            it.
    """

    name: str
    elements: int
    nans: int
    infinities: int
    first_not_finite: int | None
    zeros: int
    longest_zero_run: int
    longest_zero_run_start: int | None
    is_expected: bool


@dataclass(frozen=True)
class Verified:
    """What `verify` has checked.

    Attributes:
        format: Such as "safetensors".
        records: How many tensors and vocabularies were read.
        bytes: Of their payloads.
        digest: Of the values and their order, whatever the format. It shows damage, not forgery.
        has_checksums: The format has checksums of its own, and they hold.
        hashes_cover_weights: Each file that holds tensors has matched a hash. With neither this nor
            checksums, only the structure was checked.
        hashes: The model's files, and then the folder's others, once for each of their hashes.
        unverified: The entries and tensors that were not decoded.
        findings: With `scan`, the tensors in which anything was found, in file order.
        warnings: Those that the call gave.
    """

    format: str
    records: int
    bytes: int
    digest: str
    has_checksums: bool
    hashes_cover_weights: bool
    hashes: tuple[FileHash, ...]
    unverified: tuple[str, ...]
    findings: tuple[Finding, ...]
    warnings: tuple[str, ...]


def verify(
    path: Source,
    scan: bool = False,
    sums: Path | None = None,
    *,
    program: Program = None,
    entry: str | None = None,
    layer_names: bool = False,
    vocab: VocabMode = "auto",
    threads: int = 0,
    progress: Callable[[int, int | None], object] | None = None,
    limits: Limits | None = None,
    storage_options: Mapping[str, Any] | None = None,
    use_io_uring: bool = True,
) -> Verified:
    """Reads all of a model in a few MiB of memory, and checks it against the hashes that exist.

    Those are the Hugging Face cache's, the ones that `hf download --local-dir` records, and any
    SHA256SUMS or FILE.sha256 beside the files. A folder or a hub name stands for its other files
    too, such as a tokenizer's. Arguments not listed are those of `load`.

    Args:
        scan: Also warn of NaNs, infinities and long runs of zeros.
        sums: The path of a list in the form of sha256sum, of a Git LFS pointer, or of a folder of
            pointers. It must have a hash for the weights.

    Raises:
        loadcombine.Error: As for `load`. Its kind is "damaged" for a file that differs from its
            hash, and the message has both hashes and what to do.
    """
    settings = Settings(vocab=vocab, threads=threads, use_io_uring=use_io_uring)
    checker = hash_checker(sums, settings, covers_folder=True)
    opening = Opening(program, entry, layer_names, limits, storage_options).for_reading()
    with opened(path, opening, checker=checker) as model:
        fields = checker.verify(model, settings.native(), bool(scan), progress)
    warn_each(fields["warnings"], stacklevel=2)

    fields["hashes"] = tuple(FileHash(*each) for each in fields["hashes"])
    fields["findings"] = tuple(Finding(*each) for each in fields["findings"])
    fields["unverified"] = tuple(fields["unverified"])
    fields["warnings"] = (*model.warnings, *fields["warnings"])
    return Verified(**fields)
