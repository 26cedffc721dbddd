"""Results as Markdown and as JSON."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from compare.cases import EVERY_PEER
from compare.measure import Result

COLUMNS = {"": -24, "ms": 8, "range": 16, "time, ours = 1": 14, "peak MB": 8, "settings": -8}


def _row(*cells: str) -> str:
    widths = COLUMNS.values()
    padded = (c.rjust(w) if w > 0 else c.ljust(-w) for c, w in zip(cells, widths, strict=True))
    return "| " + " | ".join(padded) + " |"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{0 if seconds >= 0.1 else 1 if seconds >= 0.01 else 2}f}"


def speedup(ours: Result, other: Result) -> float:
    """For each byte, which matters only where the two load different models."""
    return other.median / max(other.bytes, 1) / (ours.median / max(ours.bytes, 1))


def _verdicts(results: list[Result], goals: Mapping[str, float]) -> Iterator[str]:
    for label, goal in goals.items():
        rivals = [r for r in results if r.label == label or (label == EVERY_PEER and r.is_peer)]
        if rivals:
            reached = min(speedup(results[0], rival) for rival in rivals)
            verdict = "met" if reached >= goal else "MISSED"
            yield f"{reached:.2f}x {label} (goal {goal:.3g}x, {verdict})"


def as_markdown(name: str, results: list[Result], goals: Mapping[str, float]) -> str:
    lines = [f"## {name}: {results[0].bytes / 1e6:.1f} MB", ""]
    if results[0].failure:
        return "\n".join([*lines, f"Not measured: {results[0].failure}", ""])
    lines += [_row(*COLUMNS), _row(*("---:" if w > 0 else "---" for w in COLUMNS.values()))]
    timed = [result for result in results if not result.failure]
    for result in timed:
        lines.append(
            _row(
                result.label,
                milliseconds(result.median),
                f"{milliseconds(min(result.seconds))} to {milliseconds(max(result.seconds))}",
                f"{speedup(results[0], result):.2f}",
                f"{result.peak_bytes / 1e6:.1f}",
                " ".join(f"{knob}={value}" for knob, value in result.settings.items()),
            )
        )
    notes = [f"{r.label} was not measured: {r.failure}" for r in results if r.failure]
    return "\n".join([*lines, "", *(f"- {n}" for n in (*_verdicts(timed, goals), *notes)), ""])


def as_json(results: list[Result]) -> list[dict[str, Any]]:
    return [{**asdict(r), "median": None if r.failure else r.median} for r in results]
