"""Prints how long loadcombine and Paddle take to load the same file."""

import argparse
import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from compare import python_worker, states
from compare.cases import CASES, Command, Result

COLUMNS = {"case": 16, "against": 7, "ours, ms": 18, "theirs, ms": 19, "speedup": 7, "peak MB": 13}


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
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=int, default=5, help="processes for each figure")
    parser.add_argument("--json", type=Path, help="also write every sample here")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    inspect = [arguments.bin / "loadcombine", "inspect", "--json", arguments.model]
    index = json.loads(subprocess.check_output(inspect))

    def command(job: str) -> Command:
        in_python = [sys.executable, "-m", python_worker.__name__]
        program = in_python if job in python_worker.JOBS else [str(arguments.bin / "bench_worker")]
        return [*program, job, str(arguments.model), str(index["records"])]

    size = f"{index['records']} tensors, {index['bytes'] / 1e6:.1f} MB"
    print(f"{size}. Times are median (range); peak memory is ours / theirs.\n")
    print(row(*COLUMNS))
    print(row(*["---:"] * len(COLUMNS)), flush=True)
    samples = {}
    for name in arguments.cases:
        case = CASES[name]
        try:
            ours, theirs = case.method(
                [*map(command, case.jobs)], arguments.model, arguments.rounds
            )
        except states.NotMeasurableError as reason:
            print(f"{name} was not measured: {reason}", file=sys.stderr)
            continue
        speedup = f"{theirs.median / ours.median:.2f}x"
        peaks = f"{ours.peak_bytes / 1e6:.1f} / {theirs.peak_bytes / 1e6:.1f}"
        print(
            row(name, case.baseline, time_cell(ours), time_cell(theirs), speedup, peaks), flush=True
        )
        samples[name] = {"ours": asdict(ours), "theirs": asdict(theirs)}
    if arguments.json:
        arguments.json.write_text(json.dumps(samples, indent=2) + "\n")


if __name__ == "__main__":
    main()
