"""Which ranks are known to have the same bytes. The others must compare theirs as they read."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from loadcombine._ranks.failures import mismatch


def digest_of(value: object) -> bytes:
    """For what the ranks only compare, and which may be long or hold a secret."""
    return hashlib.sha256(ascii(value).encode()).digest()


@dataclass(frozen=True)
class OpenedModel:
    """A model as one rank has opened it. The native ModelDigests describes the three numbers.

    Attributes:
        rank: In the whole job.
        versions: A digest of its remote files' addresses and versions.
        renaming: A digest of the rules that it was renamed by.
    """

    rank: int
    file: str
    layout: int
    checksums: int | None
    stamps: int | None
    versions: bytes
    renaming: bytes

    def identity(self) -> object:
        """Ranks for which this is equal have the same bytes."""
        if self.checksums is not None:
            return self.checksums, self.renaming
        return self.rank if self.stamps is None else (self.stamps, self.versions, self.renaming)


def different_models(a: OpenedModel, b: OpenedModel, how: str) -> Exception:
    return mismatch(
        f"the ranks have different models: {a.file} on rank {a.rank} and {b.file} on rank "
        f"{b.rank} {how}"
    )


def copies_of(models: Sequence[OpenedModel]) -> list[int]:
    """A number for each rank's copy. Raises if the headers already show a difference."""
    for model in models:
        if model.layout != models[0].layout:
            how = "differ in their sizes or tensors, or were opened or renamed differently"
            raise different_models(models[0], model, how)
    with_checksums = [model for model in models if model.checksums is not None]
    for model in with_checksums:
        if model.checksums != with_checksums[0].checksums:
            raise different_models(with_checksums[0], model, "have different checksums")

    numbers: dict[object, int] = {}
    return [numbers.setdefault(model.identity(), len(numbers)) for model in models]
