"""What is measured of one contender in one case."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass
class Result:
    label: str
    is_peer: bool
    bytes: int  # Of the model's payloads.
    largest_bytes: int  # Of one tensor.
    settings: Mapping[str, str]
    seconds: list[float] = field(default_factory=list)
    # For each round and each start in it.
    start_seconds: list[list[float]] = field(default_factory=list)
    disk_bytes: list[list[int]] = field(default_factory=list)
    # For each round, as the case's store counted them.
    requests: list[int] = field(default_factory=list)
    failed_requests: list[int] = field(default_factory=list)
    bytes_sent: list[int] = field(default_factory=list)
    peak_bytes: int = 0  # The highest of any process.
    cached_share: float = 1  # Of the model's files after a round: the lowest.
    digests: list[int] = field(default_factory=list)
    failure: str | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def speedup_over(self, other: "Result") -> float:
        """For each byte, which matters only where the two load different models."""
        return other.median / max(other.bytes, 1) / (self.median / max(self.bytes, 1))
