"""Four ranks of torch.distributed that load one model from one store, with and without a group."""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from support.ranks import run_ranks

from compare.goals import Verdict, megabytes
from compare.report import milliseconds

NAME = "ranks"
RANKS = 4
FORMS = ("safetensors", "plain")
GROUP = "loadcombine, group="
MAX_TIMES_SENT = 1.1


def measure(python: Path, models: Sequence[Path], rounds: int) -> list[dict[str, Any]]:
    """A row for each model, delay and contender: see workers/rank_jobs.py."""
    with tempfile.TemporaryDirectory() as folder:
        worker = [python, "-m", "compare.workers.rank_jobs", folder, str(rounds), str(RANKS)]
        run_ranks(RANKS, lambda rank: [*worker, str(rank), *models], stdout=sys.stderr)
        rows: list[dict[str, Any]] = json.loads(Path(folder, "rows.json").read_text())
    return rows


def _times_sent(row: dict[str, Any]) -> float:
    return float(max(row["bytes_sent"]) / row["file_bytes"])


def verdicts_of(rows: list[dict[str, Any]]) -> list[Verdict]:
    most = max(_times_sent(row) for row in rows if row["label"] == GROUP)
    measured = f"the store sent {most:.2f}x the file"
    return [Verdict(measured, f"{MAX_TIMES_SENT}x", most <= MAX_TIMES_SENT)]


def _lines(rows: list[dict[str, Any]]) -> Iterator[str]:
    yield f"## {NAME}: {RANKS} ranks with gloo, {megabytes(rows[0]['file_bytes'])} by HTTP\n"
    yield "| file | delay, ms | | ms | time, group = 1 | sent, file = 1 |"
    yield "| --- | ---: | --- | ---: | ---: | ---: |"
    for row in rows:
        seconds = statistics.median(row["seconds"])
        if row["label"] == GROUP:
            ours = seconds
        cells = [row["file"], f"{row['delay'] * 1e3:g}", row["label"], milliseconds(seconds)]
        cells += [f"{seconds / ours:.2f}", f"{_times_sent(row):.2f}"]
        yield f"| {' | '.join(cells)} |"


def as_markdown(rows: list[dict[str, Any]]) -> str:
    return "\n".join([*_lines(rows), ""])
