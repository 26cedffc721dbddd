"""A row of the results: what is to be timed, and what was seen.

A row runs in one or more fresh processes. Each writes lines of these forms:

    seconds S          one load took this long
    compared           every byte of that load was as expected
    note NAME VALUE    something that the loader chose or reported
    skipped REASON     it cannot run here
"""

import enum
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field

Settings = Mapping[str, str]


class State(enum.Enum):
    """Which file is loaded, and from where."""

    CACHED = "cached"
    TMPFS = "tmpfs"
    COLD = "cold"
    INDEXED = "indexed and cached"
    TINY = "tiny tensors, cached"
    SMALL = "small and cached"


class Target(enum.Enum):
    NATIVE = "C++"
    TENSORS = "new PyTorch tensors"
    MODULE = "a PyTorch module"


class Status(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    NOT_REACHED = "not reached"


def parse_settings(text: str) -> dict[str, str]:
    """From "threads=8,slot_mib=2". Spaces separate them too."""
    pairs = [item.partition("=") for item in text.replace(",", " ").split()]
    if not all(name and value for name, _, value in pairs):
        raise ValueError(f"{text!r} is not of the form NAME=VALUE,NAME=VALUE")
    return {name: value for name, _, value in pairs}


def format_settings(settings: Settings) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items())


@dataclass
class Row:
    label: str
    job: str  # A method of gpu_bench, or for PyTorch the name of a loader.
    state: State = State.CACHED
    target: Target = Target.NATIVE
    settings: Settings = field(default_factory=dict)
    loads: int = 1  # In each process.
    is_peer: bool = False
    is_trial: bool = False  # It only serves to choose a peer's settings.

    status: Status = Status.NOT_REACHED
    reason: str = ""
    bytes: int = 0  # Of the file's tensors.
    first_seconds: list[float] = field(default_factory=list)  # Of each process's first load.
    later_seconds: list[float] = field(default_factory=list)
    compared_loads: int = 0
    notes: dict[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        parts = (self.state.value, self.target.value, self.label, format_settings(self.settings))
        return ": ".join(filter(None, parts))

    def rate(self, seconds: list[float]) -> float:
        """The median, in GB/s of the file."""
        return self.bytes / statistics.median(seconds) / 1e9

    def rate_range(self, seconds: list[float]) -> tuple[float, float]:
        return self.bytes / max(seconds) / 1e9, self.bytes / min(seconds) / 1e9

    def add_process(self, lines: list[str]) -> None:
        """Takes the output of a process that exited with status 0."""
        seconds, compared = [], 0
        for word, _, rest in (line.partition(" ") for line in lines):
            if word == "skipped":
                self.end(Status.SKIPPED, rest)
                return
            if word == "seconds":
                seconds.append(float(rest))
            elif word == "compared":
                compared += 1
            elif word == "note":
                self._note(*rest.split(" ", 1))

        if len(seconds) != self.loads:
            self.end(Status.FAILED, f"it made {len(seconds)} loads of {self.loads}")
        elif not compared and self.job != "allocate":
            self.end(Status.FAILED, "its bytes were not compared")
        else:
            self.status = Status.PASSED
            self.first_seconds += seconds[:1]
            self.later_seconds += seconds[1:]
            self.compared_loads += compared

    def end(self, status: Status, reason: str) -> None:
        self.status, self.reason = status, reason

    def _note(self, name: str, value: str = "") -> None:
        if name == "pageable_bytes":  # One load that was not pinned is worth knowing of.
            value = max(value, self.notes.get(name, "0"), key=int)
        self.notes[name] = value
