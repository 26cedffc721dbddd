"""Telling the version of a file that was opened from any other, answer by answer."""

from functools import partial

from loadcombine._remote.faults import Fault
from loadcombine._remote.store import Accept, Version

# So many answers in a row from another version mean that the file was replaced. The second count is
# for a server that has shown that it has replicas.
_MAX_REFUSALS, _MAX_REFUSALS_AMONG_REPLICAS = 48, 256


class FileChanged(Fault):
    def __init__(self) -> None:
        super().__init__("the file changed while it was being read; try again once it is written")


class OtherVersion(Fault):
    """The answer is of a changed file or from another replica. Asking again will tell."""

    def __init__(self) -> None:
        super().__init__("another version of the file answered")


def _differ(first: object, second: object) -> bool:
    return first is not None and second is not None and first != second


class VersionGuard:
    """Lets through only the answers of one version.

    A checkpoint that is saved again keeps its size and its header, so neither proves anything, and
    an answer with another tag is never used. If the first tag then answers again, the file was not
    replaced, and the other is a replica's. It is trusted from then on if it has the same date.
    """

    def __init__(self, opened: Version, may_have_replicas: bool) -> None:
        self._opened = opened
        self._max_refusals = _MAX_REFUSALS if may_have_replicas else 0
        self._refusals = 0
        self._replica_tags: list[object] = []

    def for_request(self) -> Accept:
        """The check for all the attempts at one request. It raises FileChanged or OtherVersion."""
        return partial(self._accept, [])

    def _accept(self, refused: list[Version], version: Version) -> None:
        if _differ(version.size, self._opened.size):
            raise FileChanged
        if not self._is_trusted(version):
            self._refusals += 1
            if self._refusals > self._max_refusals:
                raise FileChanged
            refused.append(version)
            raise OtherVersion

        self._refusals = 0
        # Only an answer that was asked for after theirs shows that both are there at once.
        if refused and version.tag == self._opened.tag:
            self._max_refusals = _MAX_REFUSALS_AMONG_REPLICAS
            date = self._opened.date
            self._replica_tags += [each.tag for each in refused if date and each.date == date]
        refused.clear()

    def _is_trusted(self, version: Version) -> bool:
        if version.tag is None or self._opened.tag is None:
            return not _differ(version.date, self._opened.date)
        return version.tag == self._opened.tag or version.tag in self._replica_tags
