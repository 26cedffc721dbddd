"""Real text, and running contenders in turn."""

import json
import os
import random
import statistics
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

WORKERS = Path(__file__).with_name("workers.py")
ONE_BLAS_THREAD = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}

Figures = dict[str, float]


def sayings(prose: Path, language: str) -> list[str]:
    """Debian's fortunes, each once, in a seeded order."""
    files = sorted((prose / language / "usr/share/games/fortunes").rglob("*"))
    texts = [f.read_text("utf-8", "ignore") for f in files if f.is_file() and f.suffix != ".dat"]
    if not texts:
        raise SystemExit(f"{prose} has no prose in {language}")
    found = sorted({saying.strip() for text in texts for saying in text.split("\n%\n")} - {""})
    random.Random(0).shuffle(found)
    return found


def write_parts(items: Sequence[object], path: Path) -> int:
    """A fifth to warm up on, and the rest to be timed. Returns where the rest starts."""
    cut = len(items) // 5
    path.write_text(json.dumps([items[:cut], items[cut:]]), "utf-8")
    return cut


def worker(python: str, *arguments: object) -> Callable[[], Figures]:
    command = [python, "-I", str(WORKERS), *map(str, arguments)]
    return lambda: json.loads(subprocess.check_output(command, env=ONE_BLAS_THREAD))


def medians(contenders: Sequence[Callable[[], Figures]], rounds: int) -> list[Figures]:
    """They take turns, so that a slowdown of the machine affects all of them."""
    runs = [[run() for run in contenders] for _ in range(rounds)]
    return [
        {key: statistics.median(each[key] for each in column) for key in column[0]}
        for column in zip(*runs, strict=True)
    ]
