"""One comparison: its contenders, the state that they start in, and its goals."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from compare.contenders import Contender, Runner
from compare.goals import Goal
from compare.states import REPEATED, State
from compare.stores import Store


@dataclass(frozen=True)
class Case:
    state: State
    contenders: tuple[Contender, ...]  # All are compared with the first.
    goals: tuple[Goal, ...] = ()
    workload: str = "model"
    # The contender whose result all must have. By default they must have the stored tensors.
    reference: str | None = None
    casts_to_float16: bool = False
    # The processes stay up and alternate, for a difference smaller than the machine's drift.
    alternates: bool = False
    # Where the files are, if not on the local disk. Such a case always tunes its rivals.
    store: Store | None = None

    def beside(self, build: Path) -> "Case":
        """This case's first contender against the same code in another build of loadcombine."""
        first = self.contenders[0]
        if first.runner is not Runner.OURS and first.job != "inspect":
            raise SystemExit(f"--beside cannot time {first.label}, which runs in the wheel")
        if self.reference:  # The contender that it would be checked against is left out.
            first = replace(first, is_exact=False)
        other = replace(first, label="the other build", binaries=build.resolve() / "bin")
        alternates = self.state is REPEATED
        return replace(
            self, contenders=(first, other), goals=(), reference=None, alternates=alternates
        )

    def keeping(self, is_wanted: Callable[[Contender], bool]) -> "Case | None":
        """Nothing if the first contender or the reference is not wanted."""
        kept = tuple(filter(is_wanted, self.contenders))
        has_reference = self.reference in (None, *(contender.label for contender in kept))
        is_whole = has_reference and self.contenders[0] in kept
        return replace(self, contenders=kept) if is_whole else None

    def with_only(self, labels: Collection[str]) -> "Case | None":
        """Of loadcombine's rows, only these. Nothing if it has none of them."""
        rows = [c for c in self.contenders if c.label in labels and not c.is_rival]
        rivals = [c for c in self.contenders if c.is_rival]
        return replace(self, contenders=(*rows, *rivals)) if rows else None
