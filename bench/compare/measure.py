"""Has the contenders of a case take turns."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from compare.case import Case
from compare.contenders import Contender, Runner, Settings
from compare.inputs import Inputs
from compare.results import Result
from compare.states import Machine, cached_share
from compare.stores import Stores
from compare.worker import NotMeasurableError, Worker

ALTERNATIONS_PER_ROUND = 20
SETTLING_SECONDS = 0.3  # A framework's threads spin for a while after their last work.


class Entry:
    """One contender in one case. Making it makes its inputs."""

    def __init__(
        self, contender: Contender, case: Case, inputs: Inputs, machine: Machine, stores: Stores
    ) -> None:
        self.contender, self._state, self._machine = contender, case.state, machine
        self.workload = contender.workload or case.workload
        self._input = inputs.get(self.workload, contender.form)
        self.files = self._input.files
        self._served = stores.serve(case.store, self._input.path) if case.store else None
        location = self._served.location if self._served else str(self._input.path)

        binaries = contender.binaries or inputs.binaries
        self._command = contender.runner.command(binaries, inputs.pythons)
        self._command += [contender.job, location, str(self._input.records)]
        if contender.second_form:
            second = inputs.get(self.workload, contender.second_form)
            self._command.append(str(second.path))
            self.files += second.files

        path = f"{binaries}{os.pathsep}{os.environ['PATH']}"
        self._variables = {"TMPDIR": str(inputs.scratch), "PATH": path}
        if self._served:
            self._variables |= self._served.variables | {"MODEL_BYTES": str(self._input.bytes)}
        if contender.runner is Runner.PADDLE:
            self._variables["PADDLE_KERNELS"] = str(inputs.paddle_kernels())
        self.reset(contender.all_settings()[0])

    def reset(self, settings: Settings) -> None:
        label, is_peer, model = self.contender.label, self.contender.is_peer, self._input
        self.result = Result(label, is_peer, model.bytes, model.largest_bytes, settings)

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except NotMeasurableError as reason:
            self.result.failure = self.result.failure or str(reason)

    def start(self, stack: ExitStack) -> list[Worker]:
        """The processes for one round."""
        variables = {**self._variables, **self.result.settings}
        return [
            stack.enter_context(closing(Worker(self._command, variables)))
            for _ in self._state.starts
        ]

    def time_loads(self, worker: Worker, start: int = 0) -> list[float]:
        state = self._state
        for step in state.starts[start]:
            step(self._machine, self.files)
        for _ in range(state.warm_up_loads):
            worker.run()

        seconds: list[float] = []
        while len(seconds) < state.loads or sum(seconds) < state.min_seconds:
            with self._using_the_store():
                seconds.append(worker.run())
        return seconds

    @contextmanager
    def _using_the_store(self) -> Iterator[None]:
        if not self._served:
            yield
            return
        result = self.result
        with self._served.slowed(self.contender.failure_share, seed=len(result.seconds)) as link:
            yield
        if link.bytes_sent < result.bytes:
            raise NotMeasurableError(f"the store sent only {link.bytes_sent} bytes")
        result.requests.append(link.requests)
        result.failed_requests.append(link.failures)
        result.bytes_sent.append(link.bytes_sent)

    def finish(self, worker: Worker) -> None:
        """Reads the peak before the check, which takes memory of its own."""
        self.result.peak_bytes = max(self.result.peak_bytes, worker.peak_bytes())
        if (digest := worker.digest()) is not None:
            self.result.digests.append(digest)
        worker.close()
        self._machine.note_freed_memory()

    def take_turn(self, workers: list[Worker]) -> None:
        seconds, disk_bytes = [], []
        for start, worker in enumerate(workers):
            seconds.append(self.time_loads(worker, start))
            disk_bytes.append(worker.disk_bytes())
            share = cached_share(self.files)
            self.result.cached_share = min(self.result.cached_share, share)
            self.finish(worker)

        self.result.seconds += map(sum, zip(*seconds, strict=True))
        self.result.start_seconds.append([loads[0] for loads in seconds])
        self.result.disk_bytes.append(disk_bytes)


@contextmanager
def _started(entries: list[Entry]) -> Iterator[dict[Entry, list[Worker]]]:
    """All start together and then wait, so that no load runs beside an import."""
    with ExitStack() as stack:
        workers = {entry: entry.start(stack) for entry in entries if not entry.result.failure}
        for entry, own in workers.items():
            with entry.recording_failure():
                for worker in own:
                    worker.wait_until_ready()
        time.sleep(SETTLING_SECONDS)
        yield {entry: own for entry, own in workers.items() if not entry.result.failure}


def _take_turns(entries: list[Entry]) -> None:
    with _started(entries) as workers:
        for entry, own in workers.items():
            with entry.recording_failure():
                entry.take_turn(own)


def _alternate(entries: list[Entry], rounds: int) -> None:
    with _started(entries) as workers:

        def for_each(action: Callable[[Entry, Worker], object]) -> None:
            for entry, [worker] in workers.items():
                with entry.recording_failure():
                    if not entry.result.failure:
                        action(entry, worker)

        for_each(Entry.time_loads)
        for _ in range(ALTERNATIONS_PER_ROUND * rounds):
            for_each(lambda entry, worker: entry.result.seconds.append(worker.run()))
        for_each(Entry.finish)


def choose_settings(entry: Entry) -> None:
    """Tries each combination once. These times are not kept, as the best is partly luck."""
    choices = entry.contender.all_settings()
    timed = []
    for settings in choices if len(choices) > 1 else []:
        entry.reset(settings)
        _take_turns([entry])
        if not entry.result.failure:
            timed.append(entry.result)
    entry.reset(min(timed, key=lambda trial: trial.median).settings if timed else choices[0])


def _check(case: Case, entries: list[Entry], inputs: Inputs) -> None:
    """A contender whose result is wrong gets no time."""
    checked = [entry for entry in entries if entry.result.digests and entry.contender.is_exact]
    references = [entry for entry in checked if entry.contender.label == case.reference]
    for entry in checked:
        if not case.reference:
            expected, origin = inputs.digest(entry.workload, case.casts_to_float16), "that of NumPy"
        elif references:
            expected, origin = references[0].result.digests[0], f"that of {case.reference}"
        else:
            entry.result.failure = f"there is no result of {case.reference} to check it against"
            continue
        if set(entry.result.digests) != {expected}:
            entry.result.failure = f"its result differs from {origin}"


def measure(
    case: Case, inputs: Inputs, machine: Machine, stores: Stores, rounds: int, tune: bool
) -> list[Result]:
    """Each round has new processes, and reverses the order."""
    entries = [Entry(contender, case, inputs, machine, stores) for contender in case.contenders]
    files = sorted({path for entry in entries for path in entry.files})
    # How a file is cached depends on how it got there, so all get there by being read.
    machine.drop(files)
    for entry in entries if tune else []:
        choose_settings(entry)

    if case.alternates:
        _alternate(entries, rounds)
    for number in range(0 if case.alternates else rounds):
        if sys.stderr.isatty():
            print(f"round {number + 1} of {rounds}", end="\r", file=sys.stderr)
        _take_turns(entries[:: -1 if number % 2 else 1])

    _check(case, entries, inputs)
    machine.drop(files)  # The next case may need the room.
    return [entry.result for entry in entries]
