"""The report of a load."""

from collections.abc import Mapping
from dataclasses import dataclass

from loadcombine._hashes import FileHash


@dataclass(frozen=True)
class Report:
    """How a model was read.

    Attributes:
        method: "buffered" through the page cache, or "direct_by_threads" or "direct_by_io_uring".
        reason: Why, for people, such as "the file is cached".
        direct_bytes: Read around the page cache.
        mapped_bytes: Of the tensors that are views of the file.
        verified_bytes: Verified against checksums.
        copied: With mode="map", why each tensor that could not be mapped was copied, by its name.
        pageable_bytes: Sent to a GPU from memory that is not pinned, which is slower.
        hashes: With verify="all", each file of the model and what it was verified against.
        received_bytes: With `group=`, what other ranks have read and sent to this one.
    """

    method: str
    reason: str
    direct_bytes: int
    mapped_bytes: int
    verified_bytes: int
    copied: Mapping[str, str]
    pageable_bytes: int = 0
    hashes: tuple[FileHash, ...] = ()
    received_bytes: int = 0
