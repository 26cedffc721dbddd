"""The kinds of goal. Each takes the first contender's result and the others', and yields how it
stands. It yields nothing if its rival was not measured."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from compare.results import Result

EVERY_PEER = "every peer"


@dataclass(frozen=True)
class Verdict:
    measured: str
    goal: str
    is_met: bool | None  # None if the case was skipped.


Goal = Callable[[Result, list[Result]], Iterator[Verdict]]


def megabytes(count: float) -> str:
    return f"{count / 1e6:.1f} MB"


def speedup(label: str, ratio: float) -> Goal:
    def verdicts(ours: Result, others: list[Result]) -> Iterator[Verdict]:
        if rivals := [r for r in others if r.label == label or (label == EVERY_PEER and r.is_peer)]:
            nearest = min(rivals, key=ours.speedup_over)
            reached = ours.speedup_over(nearest)
            yield Verdict(
                f"{reached:.2f}x {nearest.label}", f"{ratio:.3g}x {label}", reached >= ratio
            )

    return verdicts


def memory_share(label: str, share: float) -> Goal:
    def verdicts(ours: Result, others: list[Result]) -> Iterator[Verdict]:
        for rival in others:
            if rival.label == label:
                taken = ours.peak_bytes / max(rival.peak_bytes, 1)
                yield Verdict(f"{taken:.1%} of its memory", f"{share:.1%}", taken <= share)

    return verdicts


def memory_within(extra_bytes: int, tensors: int = 0) -> Goal:
    """Beside `extra_bytes`, it may hold that many of the largest tensor."""

    def verdicts(ours: Result, _others: list[Result]) -> Iterator[Verdict]:
        limit = extra_bytes + tensors * ours.largest_bytes
        measured = f"{megabytes(ours.peak_bytes)} of memory"
        yield Verdict(measured, megabytes(limit), ours.peak_bytes <= limit)

    return verdicts


def for_rows(labels: Collection[str], *goals: Goal) -> Goal:
    """Applies the goals to each of these contenders, in place of the first."""

    def verdicts(first: Result, others: list[Result]) -> Iterator[Verdict]:
        results = [first, *others]
        for row in (result for result in results if result.label in labels):
            rest = [result for result in results if result is not row]
            for verdict in (verdict for goal in goals for verdict in goal(row, rest)):
                yield replace(verdict, measured=f"{row.label}: {verdict.measured}")

    return verdicts


def holds_half_of_the_model(ours: Result, _others: list[Result]) -> Iterator[Verdict]:
    share = ours.peak_bytes / max(ours.bytes, 1)
    yield Verdict(f"{share:.0%} of the model in memory", "50%", share <= 0.5)


def meets_failures(ours: Result, _others: list[Result]) -> Iterator[Verdict]:
    """Without a failure, the row would show nothing."""
    failed = sum(ours.failed_requests)
    yield Verdict(f"{failed} of {sum(ours.requests)} requests failed", "at least 1", failed > 0)


def leaves_the_files_cached(ours: Result, _others: list[Result]) -> Iterator[Verdict]:
    yield Verdict(f"{ours.cached_share:.1%} left cached", "all", ours.cached_share >= 0.999)


def restarts_read_nothing(ours: Result, _others: list[Result]) -> Iterator[Verdict]:
    most = max(sum(starts[1:]) for starts in ours.disk_bytes)
    is_met = most <= ours.bytes / 1000  # The count includes the program's own pages.
    yield Verdict(f"the restarts read {megabytes(most)}", "nothing", is_met)
