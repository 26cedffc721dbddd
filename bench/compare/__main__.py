"""Prints how long loadcombine and Paddle take to load the same file."""

import argparse
import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from compare import indexed, python_worker, states
from compare.cases import CASES, Command, Result

SHARING = "eight-processes"
COLUMNS = {"case": 20, "against": 7, "ours, ms": 18, "theirs, ms": 19, "speedup": 7, "peak MB": 14}


def row(*cells: str) -> str:
    padded = (cell.rjust(width) for cell, width in zip(cells, COLUMNS.values(), strict=True))
    return "| " + " | ".join(padded) + " |"


def time_cell(result: Result) -> str:
    low, high = min(result.seconds) * 1e3, max(result.seconds) * 1e3
    digits = 0 if low >= 10 else 2
    return f"{result.median * 1e3:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "--model", type=Path, help="your own .pdiparams, with its program beside it"
    )
    parser.add_argument("--cases", nargs="+", choices=[*CASES, SHARING], default=[*CASES, SHARING])
    parser.add_argument("--rounds", type=int, default=5, help="processes for each figure")
    parser.add_argument("--json", type=Path, help="also write every sample here")
    return parser.parse_args()


def compare(name: str, model: Path, records: int, arguments: argparse.Namespace) -> dict[str, Any]:
    """Prints the row of one case, and returns its samples."""

    def command(job: str) -> Command:
        in_python = [sys.executable, "-m", python_worker.__name__]
        program = in_python if job in python_worker.JOBS else [str(arguments.bin / "bench_worker")]
        return [*program, job, str(model), str(records)]

    case = CASES[name]
    try:
        ours, theirs = case.method([*map(command, case.jobs)], model, arguments.rounds)
    except states.NotMeasurableError as reason:
        print(f"{name} was not measured: {reason}", file=sys.stderr)
        return {}
    speedup = f"{theirs.median / ours.median:.2f}x"
    peaks = f"{ours.peak_bytes / 1e6:.1f} / {theirs.peak_bytes / 1e6:.1f}"
    print(row(name, case.baseline, time_cell(ours), time_cell(theirs), speedup, peaks), flush=True)
    return {"ours": asdict(ours), "theirs": asdict(theirs)}


def compare_sharing(model: Path) -> dict[str, Any]:
    held = {mode: indexed.bytes_held(model, mode) for mode in ("map", "copy")}
    peaks = f"{held['map'] / 1e6:.1f} / {held['copy'] / 1e6:.1f}"
    print(row(SHARING, "copies", "", "", "", peaks), flush=True)
    return held


def main() -> None:
    arguments = parse_arguments()
    command = arguments.bin / "loadcombine"
    index = json.loads(subprocess.check_output([command, "inspect", "--json", arguments.model]))
    size = f"{index['records']} tensors, {index['bytes'] / 1e6:.1f} MB"
    print(f"{size}. Times are median (range); peak memory is ours / theirs.\n")
    print(row(*COLUMNS))
    print(row(*["---:"] * len(COLUMNS)), flush=True)

    later = [name for name in arguments.cases if name == SHARING or CASES[name].is_indexed]
    samples = {
        name: compare(name, arguments.model, index["records"], arguments)
        for name in arguments.cases
        if name not in later
    }
    if later:
        with indexed.indexed_copy(command, arguments.model, index["program"]) as copy:
            for name in later:
                is_timed = name != SHARING
                samples[name] = (
                    compare(name, copy, index["records"], arguments)
                    if is_timed
                    else compare_sharing(copy)
                )
    if arguments.json:
        arguments.json.write_text(json.dumps(samples, indent=2) + "\n")


if __name__ == "__main__":
    main()
