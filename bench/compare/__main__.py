"""Times loadcombine beside Paddle, the other loaders and the machine's limit."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from compare import report, sharing
from compare.cases import CASES, QUICK
from compare.inputs import Inputs
from compare.measure import measure

SHARING = "eight-processes"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    for name in ("--bin", "--cache", "--peers-python", "--bert"):
        add(name, type=Path, required=True, help=argparse.SUPPRESS)
    add("--model", type=Path, help="your own parameter file, in place of BERT")
    add("--full", action="store_true", help="every case, five rounds, and every peer's settings")
    add("--cases", nargs="+", choices=[*CASES, SHARING], metavar="CASE", help="%(choices)s")
    add("--tune", action="store_true", help="try every peer's settings, as --full does")
    add("--rounds", type=int, help="processes for each figure (default: 1, or 5 with --full)")
    add("--no-peers", action="store_true", help="only Paddle and the limit; installs no PyTorch")
    add("--beside", type=Path, metavar="BUILD", help="compare only with another build folder")
    add("--scratch", type=Path, help="where copies of the model go; choose the model's own disk")
    add("--json", type=Path, help="where every sample goes (default: .cache/bench/results.json)")
    add("--chart", type=Path, help="also draw the main cases, as .svg or .png")
    arguments = parser.parse_args()
    if arguments.model and not arguments.model.is_file():
        parser.error(f"--model takes a parameter file, and {arguments.model} is not one")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def chosen_cases(arguments: argparse.Namespace) -> list[str]:
    if arguments.cases:
        return list(arguments.cases)
    cases = CASES if arguments.full else QUICK
    names = [n for n, case in cases.items() if not arguments.model or case.workload == "model"]
    if arguments.no_peers:  # Only a peer can write its own format.
        names = [name for name in names if cases[name].contenders[0].form in ("plain", "indexed")]
    return [*names, SHARING] if arguments.full else names


def main() -> None:
    arguments = parse_arguments()
    rounds = arguments.rounds or (5 if arguments.full else 1)
    out = arguments.json or arguments.cache / "results.json"
    run: dict[str, Any] = {"cpus": len(os.sched_getaffinity(0)), "rounds": rounds, "cases": {}}
    arguments.cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=arguments.scratch or arguments.cache) as scratch:
        model = arguments.model or arguments.bert
        inputs = Inputs(
            arguments.bin, arguments.peers_python, model, arguments.cache, Path(scratch)
        )
        for name in chosen_cases(arguments):
            if name == SHARING:
                indexed = inputs.get("model", "indexed").path
                held = run[name] = {m: sharing.bytes_held(indexed, m) for m in ("map", "copy")}
                print(f"## {name}\n", *(f"- {m}: {held[m] / 1e6:.1f} MB" for m in held), sep="\n")
            else:
                case = CASES[name].beside(arguments.beside) if arguments.beside else CASES[name]
                tunes = arguments.full or arguments.tune
                results = measure(case, inputs, rounds, tunes, not arguments.no_peers)
                print(report.as_markdown(name, results, case.goals), flush=True)
                run["cases"][name] = report.as_json(results)
            out.write_text(json.dumps(run, indent=2) + "\n")
    if arguments.chart:
        chart = [arguments.peers_python, "-m", "compare.chart", out, arguments.chart]
        subprocess.run(chart, check=True)
    if any(r["failure"] and not r["is_peer"] for case in run["cases"].values() for r in case):
        raise SystemExit("Some figures could not be measured; see above.")


if __name__ == "__main__":
    main()
