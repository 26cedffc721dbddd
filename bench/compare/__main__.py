"""Prints how long loadcombine and Paddle take to load the same file."""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from compare import states
from compare.worker import Worker, started

State = Callable[[Worker, Path], list[float]]
CASES: dict[str, tuple[State, str]] = {
    "steady": (states.steady, "plain"),
    "fp16": (states.steady, "fp16"),
    "rested": (states.rested, "plain"),
    "cold": (states.cold, "plain"),
}


@dataclass
class Result:
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def time_cell(self) -> str:
        low, high = min(self.seconds) * 1e3, max(self.seconds) * 1e3
        digits = 0 if low >= 10 else 2
        return f"{self.median * 1e3:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def measure(
    case: str, workers: dict[str, list[str]], path: Path, tensors: int, rounds: int
) -> dict[str, Result]:
    """Contenders take turns, one process at a time, and swap places in each round."""
    state, cast = CASES[case]
    results = {name: Result() for name in workers}
    for round_number in range(rounds):
        for name in list(workers)[:: -1 if round_number % 2 else 1]:
            with started([*workers[name], str(path), str(tensors), cast]) as worker:
                results[name].seconds += state(worker, path)
                results[name].peak_bytes = max(results[name].peak_bytes, worker.peak_bytes())
    return results


def row(*cells: str) -> str:
    widths = (6, 22, 22, 7, 20, 15)
    return "| " + " | ".join(cell.rjust(w) for cell, w in zip(cells, widths, strict=True)) + " |"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--model", type=Path, required=True, help="a combined file of tensors")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=int, default=5, help="processes for each figure")
    parser.add_argument("--json", type=Path, help="also write every sample here")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    inspect = [arguments.bin / "loadcombine", "inspect", "--json", arguments.model]
    index = json.loads(subprocess.check_output(inspect))
    workers = {
        "loadcombine": [str(arguments.bin / "bench_worker")],
        "Paddle": [sys.executable, "-m", "compare.paddle_worker"],
    }
    print(f"{index['records']} tensors, {index['bytes'] / 1e6:.1f} MB; median (range)\n")
    print(
        row(
            "case",
            "loadcombine, ms",
            "Paddle, ms",
            "speedup",
            "loadcombine peak, MB",
            "Paddle peak, MB",
        )
    )
    print(row(*["---:"] * 6), flush=True)
    samples = {}
    for case in arguments.cases:
        try:
            results = measure(case, workers, arguments.model, index["records"], arguments.rounds)
        except states.NotMeasurableError as reason:
            print(f"{case} was not measured: {reason}", file=sys.stderr)
            continue
        ours, theirs = results["loadcombine"], results["Paddle"]
        times = (ours.time_cell(), theirs.time_cell(), f"{theirs.median / ours.median:.1f}x")
        peaks = (f"{result.peak_bytes / 1e6:.1f}" for result in (ours, theirs))
        print(row(case, *times, *peaks), flush=True)
        samples[case] = {name: asdict(result) for name, result in results.items()}
    if arguments.json:
        arguments.json.write_text(json.dumps(samples, indent=2) + "\n")


if __name__ == "__main__":
    main()
