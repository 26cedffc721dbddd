"""What reading once for many ranks needs of a framework: two collectives, on bytes."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]


def not_a_member() -> ValueError:
    return ValueError("this process is not a member of the group")


class Collectives(ABC):
    """One process group. It is made on the caller's thread, and then used on one other.

    Attributes:
        rank: This process's position in the group, from 0.
        job_ranks: Each member's rank in the whole job, which is what its logs show.
    """

    rank: int
    job_ranks: list[int]

    @abstractmethod
    def attach_thread(self) -> None:
        """Gives the thread that will run the collectives the caller's current device."""

    @abstractmethod
    def stage(self, data: Bytes, is_sent: bool) -> Any:
        """A tensor that the backend takes: `data` itself, or for NCCL a buffer on a device."""

    @abstractmethod
    def unstage(self, tensor: Any, data: Bytes) -> None:
        """Makes sure that `data` has what was received in its staged tensor."""

    @abstractmethod
    def broadcast(self, tensor: Any, root: int) -> None:
        """In place, from a position in the group."""

    @abstractmethod
    def all_gather(self, tensor: Any) -> list[bytes]:
        """Every rank's tensor, all of one size."""
