"""Times loadcombine beside Paddle, the other loaders and the machine's limit."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from compare import ranks, report, sharing
from compare.case import Case
from compare.cases import CASES, GROUPS, QUICK, current_name
from compare.contenders import Contender
from compare.goals import Verdict
from compare.inputs import Inputs, Pythons
from compare.measure import Entry, measure
from compare.states import REPEATED, REST_SECONDS, Machine
from compare.stores import Stores, UnavailableError

SHARING = "eight-processes"
ROUNDS = 5
NETWORK_ROUNDS = 2


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    for name in ("--bin", "--cache", "--peers-python", "--hosts-python", "--bert"):
        add(name, type=Path, required=True, help=argparse.SUPPRESS)
    add("--print-needs", action="store_true", help=argparse.SUPPRESS)
    add("--model", type=Path, help="your own parameter file, in place of BERT")
    add("--full", action="store_true", help="every case, five rounds, and every peer's settings")
    names = [*GROUPS, *CASES, SHARING, ranks.NAME]
    add("--cases", nargs="+", type=current_name, choices=names, metavar="CASE", help="%(choices)s")
    add("--tune", action="store_true", help="try every peer's settings, as --full does")
    add("--rounds", type=int, help="processes for each figure (default: 5, 2 or 1, by the case)")
    add("--rest", type=float, default=REST_SECONDS, help="idle seconds before a first load (4)")
    add("--no-peers", action="store_true", help="only Paddle and the limit; installs no PyTorch")
    add("--skip", nargs="+", default=[], metavar="LABEL", help="leave these contenders out")
    add("--only", nargs="+", metavar="LABEL", help="of a network case's rows, time only these")
    add("--beside", type=Path, metavar="BUILD", help="compare only with another build folder")
    add("--prepare", action="store_true", help="build, install and write the inputs; time nothing")
    add("--no-build", action="store_true", help="use what --prepare has built and installed")
    add("--scratch", type=Path, help="where copies of the model go; choose the model's own disk")
    add("--json", type=Path, help="where every sample goes (default: .cache/bench/results.json)")
    add("--chart", type=Path, help="also draw the cases of the group chart, as .svg or .png")
    arguments = parser.parse_args()
    if arguments.model and not arguments.model.is_file():
        parser.error(f"--model takes a parameter file, and {arguments.model} is not one")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def chosen_cases(arguments: argparse.Namespace) -> dict[str, Case]:
    def is_wanted(contender: Contender) -> bool:
        return contender.label not in arguments.skip and not (
            arguments.no_peers and (contender.needs_peers or contender.needs_hosts)
        )

    if arguments.cases:
        names = [n for name in arguments.cases for n in GROUPS.get(name, [name]) if n in CASES]
    else:
        names = [*(CASES if arguments.full else QUICK)]
        if arguments.model:
            names = [name for name in names if CASES[name].workload in ("model", "large")]

    cases = {}
    for name in names:
        case = CASES[name].beside(arguments.beside) if arguments.beside else CASES[name]
        if arguments.only and case.store:
            if not (narrowed := case.with_only(arguments.only)):
                rows = ", ".join(c.label for c in case.contenders if not c.is_rival)
                raise SystemExit(f"--only names no row of {name}, which has {rows}")
            case = narrowed
        if kept := case.keeping(is_wanted):
            cases[name] = kept
        elif name in (arguments.cases or []):
            raise SystemExit(f"{name} needs a contender that --no-peers or --skip leaves out")
    return cases


def measures_sharing(arguments: argparse.Namespace) -> bool:
    return bool(SHARING in arguments.cases if arguments.cases else arguments.full)


def measures_ranks(arguments: argparse.Namespace) -> bool:
    if arguments.cases:
        return ranks.NAME in arguments.cases
    return bool(arguments.full and not arguments.no_peers)


def needs_of(arguments: argparse.Namespace, cases: dict[str, Case]) -> list[str]:
    """What scripts/bench must install."""
    contenders = [contender for case in cases.values() for contender in case.contenders]
    needs = {
        "bert": not arguments.model,
        "peers": arguments.chart or any(contender.needs_peers for contender in contenders),
        "hosts": any(contender.needs_hosts for contender in contenders),
        "stores": any(case.store for case in cases.values()),
        "wheel": measures_sharing(arguments) or any(c.needs_wheel for c in contenders),
    }
    if measures_ranks(arguments):
        needs |= {"peers": True, "wheel": True}
    return [name for name in needs if needs[name]]


def rounds_of(case: Case, arguments: argparse.Namespace) -> int:
    usual = 1 if case.state is REPEATED else NETWORK_ROUNDS if case.store else ROUNDS
    return int(arguments.rounds or (ROUNDS if arguments.full else usual))


def run_cases(
    arguments: argparse.Namespace, cases: dict[str, Case], inputs: Inputs, stores: Stores
) -> None:
    machine = Machine(arguments.rest)
    for case in cases.values():  # First, so that no file is being written while another is read.
        for contender in case.contenders:
            local = replace(case, store=None)
            machine.drop(Entry(contender, local, inputs, machine, stores).files)
    ranks_files = [inputs.get("model", f).path for f in ranks.FORMS if measures_ranks(arguments)]
    os.sync()
    if arguments.prepare:
        return

    out = arguments.json or arguments.cache / "results.json"
    run: dict[str, Any] = {"cpus": len(os.sched_getaffinity(0)), "rest": arguments.rest}
    run |= {"cases": {}, "goals": {}, "wall_seconds": {}}
    verdicts = {}
    for name, case in cases.items():
        start = time.monotonic()
        tune = arguments.full or arguments.tune or case.store is not None
        try:
            results = measure(case, inputs, machine, stores, rounds_of(case, arguments), tune)
        except UnavailableError as reason:
            print(f"## {name}: skipped, since {reason}\n", flush=True)
            results, verdicts[name] = [], [Verdict(str(reason), "", None)]
        else:
            print(report.as_markdown(name, case, results), flush=True)
            verdicts[name] = report.verdicts_of(case, results)

        run["cases"][name] = report.as_json(results)
        run["goals"][name] = [*map(asdict, verdicts[name])]
        run["wall_seconds"][name] = time.monotonic() - start
        out.write_text(json.dumps(run, indent=2) + "\n")

    if measures_sharing(arguments):
        indexed = inputs.get("model", "indexed").path
        held = run[SHARING] = {m: sharing.bytes_held(indexed, m) for m in ("map", "copy")}
        print(f"## {SHARING}\n", *(f"- {m}: {held[m] / 1e6:.1f} MB" for m in held), "", sep="\n")
        out.write_text(json.dumps(run, indent=2) + "\n")
    if ranks_files:
        rows = run[ranks.NAME] = ranks.measure(
            inputs.pythons.peers, ranks_files, arguments.rounds or 3
        )
        print(ranks.as_markdown(rows), flush=True)
        verdicts[ranks.NAME] = ranks.verdicts_of(rows)
        run["goals"][ranks.NAME] = [*map(asdict, verdicts[ranks.NAME])]
        out.write_text(json.dumps(run, indent=2) + "\n")
    if any(verdicts.values()):
        print(report.goals_as_markdown(verdicts), flush=True)

    if arguments.chart:
        chart = [arguments.peers_python, "-m", "compare.chart", out, arguments.chart]
        subprocess.run(chart, check=True)
    if any(r["failure"] and not r["is_peer"] for case in run["cases"].values() for r in case):
        raise SystemExit("Some figures could not be measured; see above.")


def main() -> None:
    arguments = parse_arguments()
    cases = chosen_cases(arguments)
    if arguments.print_needs:
        print(*needs_of(arguments, cases))
        return

    cache = arguments.cache
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=arguments.scratch or cache) as folder:
        scratch, model = Path(folder), arguments.model or arguments.bert
        # Copies of BERT are kept for the next run, and those of the user's model are not.
        is_kept = not (arguments.model or arguments.scratch)
        copies = cache / f"bert-{model.stat().st_mtime_ns}" if is_kept else scratch
        pythons = Pythons(arguments.peers_python, arguments.hosts_python)
        inputs = Inputs(arguments.bin, pythons, model, cache, copies, scratch)
        with closing(Stores(scratch)) as stores:
            run_cases(arguments, cases, inputs, stores)


if __name__ == "__main__":
    main()
