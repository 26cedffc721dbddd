"""What is compared with what, and how the two take turns."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from compare import states
from compare.worker import Worker, started

Command = list[str]
State = Callable[[Worker, Path], list[float]]


@dataclass
class Result:
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def add(self, seconds: list[float], worker: Worker) -> None:
        self.seconds += seconds
        self.peak_bytes = max(self.peak_bytes, worker.peak_bytes())


Method = Callable[[list[Command], Path, int], list[Result]]


def by_process(state: State) -> Method:
    """One process at a time, with the contenders swapping places in each round."""

    def measure(commands: list[Command], path: Path, rounds: int) -> list[Result]:
        results = [Result() for _ in commands]
        turns = list(zip(commands, results, strict=True))
        for round_number in range(rounds):
            for command, result in turns[:: -1 if round_number % 2 else 1]:
                with started(command) as worker:
                    result.add(state(worker, path), worker)
        return results

    return measure


def load_by_load(commands: list[Command], path: Path, rounds: int) -> list[Result]:
    """Both processes stay up and alternate, for a difference smaller than the machine's drift."""
    results = [Result(), Result()]
    with started(commands[0]) as first, started(commands[1]) as second:
        for worker in (first, second):
            states.steady(worker, path)
        for _ in range(20 * rounds):
            for worker, result in zip((first, second), results, strict=True):
                result.add([worker.run()], worker)
    return results


@dataclass(frozen=True)
class Case:
    method: Method
    jobs: tuple[str, str]  # Ours, then the baseline's.
    baseline: str
    is_indexed: bool = False  # Both then read an indexed copy of the model.


CASES = {
    "steady": Case(by_process(states.steady), ("kernel", "paddle"), "Paddle"),
    "fp16": Case(by_process(states.steady), ("kernel_fp16", "paddle_fp16"), "Paddle"),
    "rested": Case(by_process(states.rested), ("kernel", "paddle"), "Paddle"),
    "cold": Case(by_process(states.cold), ("kernel", "paddle"), "Paddle"),
    "predictor": Case(by_process(states.steady), ("predictor_plugin", "predictor"), "Paddle"),
    "predictor-rested": Case(
        by_process(states.rested), ("predictor_plugin", "predictor"), "Paddle"
    ),
    "python": Case(load_by_load, ("python_load", "load"), "our C++"),
    "verified": Case(load_by_load, ("load", "unverified"), "no sums", is_indexed=True),
    "map": Case(by_process(states.steady), ("map", "paddle"), "Paddle", is_indexed=True),
    "map-with-program": Case(
        by_process(states.steady), ("map_model", "paddle"), "Paddle", is_indexed=True
    ),
    "map-touched": Case(
        by_process(states.steady), ("map_touched", "paddle"), "Paddle", is_indexed=True
    ),
    "predictor-map": Case(
        by_process(states.steady), ("predictor_map", "predictor"), "Paddle", is_indexed=True
    ),
    "predictor-map-rested": Case(
        by_process(states.rested), ("predictor_map", "predictor"), "Paddle", is_indexed=True
    ),
}
