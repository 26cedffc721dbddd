"""Carries out a run's steps, and saves the results after each."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from compare.worker import NotMeasurableError
from gpu_check import bundle
from gpu_check.clock import Clock, OutOfTimeError
from gpu_check.processes import Processes
from gpu_check.results import Results
from gpu_check.rows import Row, Settings, State, Status, Target
from gpu_check.storage import Storage
from gpu_check.suites import Suite

# A process counts as hung after this long, and the time that its loads take at this rate.
_START_SECONDS = 25
_SLOWEST_RATE = 0.7e9


@dataclass
class Session:
    results: Results
    clock: Clock
    storage: Storage
    processes: Processes
    save: Callable[[], None]
    only: re.Pattern[str]
    settings: Settings  # For our loads, under each row's own.
    extra_rows: list[Settings]
    rounds: int

    def add(self, rows: Iterable[Row]) -> list[Row]:
        """Lists the rows that are wanted, so that they show even if the time runs out."""
        wanted = [row for row in rows if self.only.search(row.title)]
        self.results.rows += wanted
        return wanted

    def add_suite(self, label: str, run: Callable[[Suite], None]) -> Callable[[], None]:
        """Lists a suite if it is wanted, and returns the call that runs it."""
        if not self.only.search(label):
            return lambda: None
        suite = Suite(label)
        self.results.suites.append(suite)

        def step() -> None:
            run(suite)
            self._finish_step(label, suite.status, suite.reason)

        return step

    def measure(self, rows: Iterable[Row], rounds: int = 1) -> None:
        """A round gives each row one process, so that a slowdown affects all of them."""
        for row in [*rows] * rounds:
            if row.status in (Status.NOT_REACHED, Status.PASSED):
                try:
                    self._run_process(row)
                except NotMeasurableError as error:
                    if row.status is Status.NOT_REACHED:
                        row.end(Status.SKIPPED, str(error))
                self._finish_step(row.title, row.status, row.reason)

    def _run_process(self, row: Row) -> None:
        self.clock.allow(0)
        if row.target is not Target.NATIVE and (reason := bundle.missing_for_python(["torch"])):
            raise NotMeasurableError(reason)
        model = self.storage.prepare(row.state)
        row.bytes = model.bytes

        rate = _SLOWEST_RATE
        if row.state is State.COLD:
            rate = min(rate, self.storage.rates.read / 8)
        wanted = _START_SECONDS + model.bytes * (1 + row.loads / 4) / rate
        seconds = self.clock.allow(wanted)
        if row.target is Target.NATIVE:
            command = [str(bundle.BENCH), row.job, str(model.file), str(row.loads)]
            command += [f"{name}={value}" for name, value in row.settings.items()]
            ended = self.processes.run(command, bundle.native_environment(), seconds)
        else:
            # PyTorch cannot use the simulated GPU.
            device = "cpu" if self.results.is_simulated else "cuda:0"
            ended = self.processes.run_torch_row(row, model.file, device, seconds)

        if ended.status == 0:
            row.add_process(ended.output.splitlines())
        elif ended.status is None and seconds < wanted:
            raise OutOfTimeError
        else:
            row.end(Status.FAILED, ended.problem)

    def _finish_step(self, title: str, status: Status, reason: str) -> None:
        for state, model in self.storage.models.items():
            size = f"{model.bytes / 1e9:.3f} GB of float32 in {model.tensors} tensors"
            self.results.facts[f"model, {state.value}"] = size
        self.save()
        outcome = ", ".join(filter(None, (status.value, reason)))
        print(f"[{self.clock.elapsed:3.0f} s] {title}: {outcome}", flush=True)
