"""Has the contenders of a case take turns."""

import os
import statistics
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from compare import states
from compare.cases import Case
from compare.contenders import Contender, Runner, Settings
from compare.inputs import Input, Inputs
from compare.worker import NotMeasurableError, Worker, started

ALTERNATIONS_PER_ROUND = 20


@dataclass
class Result:
    label: str
    is_peer: bool
    bytes: int
    settings: Settings
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    failure: str | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def add(self, seconds: list[float], worker: Worker) -> None:
        self.seconds += seconds
        self.peak_bytes = max(self.peak_bytes, worker.peak_bytes())


class Entry:
    """One contender in one case."""

    def __init__(self, contender: Contender, case: Case, inputs: Inputs) -> None:
        self._contender, self._state, self._inputs = contender, case.state, inputs
        self._input: Input = inputs.get(contender.workload or case.workload, contender.form)
        # How a file is cached depends on how it got there, so all get there by being read.
        states.drop_from_cache(self._input.path)
        self.result = self._blank(contender.all_settings()[0])

    def _blank(self, settings: Settings) -> Result:
        is_peer = self._contender.runner is Runner.PEERS
        return Result(self._contender.label, is_peer, self._input.bytes, settings)

    @contextmanager
    def process(self, settings: Settings) -> Iterator[Worker]:
        runner, inputs = self._contender.runner, self._inputs
        pythons = {Runner.PADDLE: sys.executable, Runner.PEERS: str(inputs.peers_python)}
        binaries = self._contender.binaries or inputs.binaries
        program = [str(binaries / runner.value)]
        if runner in pythons:
            program = [pythons[runner], "-m", runner.value]
        job = [self._contender.job, str(self._input.path), str(self._input.records)]
        places = {
            "TMPDIR": str(inputs.scratch),
            "PATH": f"{binaries}{os.pathsep}{os.environ['PATH']}",
        }
        with started([*program, *job], {**places, **settings}) as worker:
            yield worker

    def run(self, worker: Worker) -> list[float]:
        return self._state(worker, self._input.path)

    def take_turn(self, result: Result) -> None:
        if result.failure:
            return
        try:
            with self.process(result.settings) as worker:
                result.add(self.run(worker), worker)
        except NotMeasurableError as reason:
            result.failure = str(reason)

    def choose_settings(self) -> None:
        """Tries each combination once. These times are not kept, as the best is partly luck."""
        trials = [self._blank(settings) for settings in self._contender.all_settings()]
        for trial in trials if len(trials) > 1 else []:
            self.take_turn(trial)
        if timed := [trial for trial in trials if trial.seconds]:
            self.result = self._blank(min(timed, key=lambda trial: trial.median).settings)


def _alternate(entries: list[Entry], rounds: int) -> None:
    with ExitStack() as stack:
        workers = [stack.enter_context(e.process(e.result.settings)) for e in entries]
        for entry, worker in zip(entries, workers, strict=True):
            entry.run(worker)
        for _ in range(ALTERNATIONS_PER_ROUND * rounds):
            for entry, worker in zip(entries, workers, strict=True):
                entry.result.add([worker.run()], worker)


def measure(case: Case, inputs: Inputs, rounds: int, sweep: bool, peers: bool) -> list[Result]:
    """Unless the case alternates, one process lives at a time. Each round reverses the order."""
    contenders = [c for c in case.contenders if peers or c.runner is not Runner.PEERS]
    entries = [Entry(contender, case, inputs) for contender in contenders]
    for entry in entries if sweep else []:
        entry.choose_settings()
    if case.alternates:
        _alternate(entries, rounds)
    else:
        for number in range(rounds):
            for entry in entries[:: -1 if number % 2 else 1]:
                entry.take_turn(entry.result)
    return [entry.result for entry in entries]
