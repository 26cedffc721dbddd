"""Results as Markdown and as JSON."""

import statistics
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from compare.case import Case
from compare.goals import Verdict, megabytes
from compare.results import Result

# A negative width aligns a column to the left.
TIME_COLUMNS = {
    "": -28,
    "ms": 8,
    "range": 16,
    "time, ours = 1": 14,
    "peak MB": 8,
    "disk MB": 8,
    "settings": -8,
}
NETWORK_COLUMNS = {
    **{name: width for name, width in TIME_COLUMNS.items() if name not in ("disk MB", "settings")},
    "requests": 8,
    "sent MB": 8,
    "settings": -8,
}
GOAL_COLUMNS = {"case": -20, "measured": -52, "goal": -34, "": -7}


def _table(columns: Mapping[str, int], rows: Iterable[Iterable[str]]) -> list[str]:
    def line(cells: Iterable[str]) -> str:
        pairs = zip(cells, columns.values(), strict=True)
        return "| " + " | ".join(c.rjust(w) if w > 0 else c.ljust(-w) for c, w in pairs) + " |"

    rule = ("---:" if width > 0 else "---" for width in columns.values())
    return [line(columns), line(rule), *map(line, rows)]


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{0 if seconds >= 0.1 else 1 if seconds >= 0.01 else 2}f}"


def verdicts_of(case: Case, results: list[Result]) -> list[Verdict]:
    ours, *others = results
    timed = [result for result in others if not result.failure]
    if ours.failure:
        return []
    verdicts = [v for goal in case.goals for v in goal(ours, timed)]
    failed = [result.label for result in others if result.failure]
    return verdicts + [Verdict(f"{label} failed", "a comparison", False) for label in failed]


def _outcome(verdict: Verdict) -> str:
    return {True: "met", False: "MISSED", None: "skipped"}[verdict.is_met]


def _traffic_cells(result: Result) -> list[str]:
    if result.requests:
        sent = statistics.median(result.bytes_sent)
        return [f"{statistics.median(result.requests):.0f}", f"{sent / 1e6:.1f}"]
    disk_bytes = [*map(sum, result.disk_bytes)]
    return [f"{statistics.median(disk_bytes) / 1e6:.1f}" if disk_bytes else ""]


def _cells(result: Result, ours: Result) -> list[str]:
    return [
        result.label,
        milliseconds(result.median),
        f"{milliseconds(min(result.seconds))} to {milliseconds(max(result.seconds))}",
        "" if ours.failure else f"{ours.speedup_over(result):.2f}",
        f"{result.peak_bytes / 1e6:.1f}",
        *_traffic_cells(result),
        " ".join(f"{knob}={value}" for knob, value in result.settings.items()),
    ]


def as_markdown(name: str, case: Case, results: list[Result]) -> str:
    ours = results[0]
    columns = NETWORK_COLUMNS if case.store else TIME_COLUMNS
    table = _table(columns, (_cells(r, ours) for r in results if not r.failure))
    notes = [f"{v.measured} (goal {v.goal}, {_outcome(v)})" for v in verdicts_of(case, results)]
    notes += [f"{r.label} was not measured: {r.failure}" for r in results if r.failure]
    title = f"## {name}: {case.store or case.state.name}, {megabytes(ours.bytes)}"
    return "\n".join([title, "", *table, "", *(f"- {note}" for note in notes), ""])


def goals_as_markdown(verdicts: Mapping[str, list[Verdict]]) -> str:
    rows = ([name, v.measured, v.goal, _outcome(v)] for name in verdicts for v in verdicts[name])
    return "\n".join(["## Goals", "", *_table(GOAL_COLUMNS, rows)])


def as_json(results: list[Result]) -> list[dict[str, Any]]:
    return [{**asdict(r), "median": None if r.failure else r.median} for r in results]
