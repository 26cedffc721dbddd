"""Who takes part, and the settings that each can be run with."""

import itertools
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from compare.inputs import FORMS_WITHOUT_PEERS, PRETRAINED, Pythons

AS_USUALLY_CALLED = "its library, defaults"
LIMIT = "the machine's limit"
STOCK = "stock"

Settings = Mapping[str, str]  # Environment variables.


class Runner(Enum):
    OURS = "bench_worker"
    LIMITS = "bench_limits"
    PADDLE = "compare.workers.in_paddle"
    NETWORK = "compare.workers.network_jobs"
    PEERS = "compare.workers.peers"
    TORCH = "compare.workers.torch_jobs"
    PADDLE_IO = "compare.workers.paddle_io_jobs"
    TRANSFORMERS = "compare.workers.transformers_jobs"
    VERIFY = "compare.workers.verify_jobs"
    VLLM = "compare.workers.vllm_jobs"

    def command(self, binaries: Path, pythons: Pythons) -> list[str]:
        if self in (Runner.OURS, Runner.LIMITS):
            return [str(binaries / self.value)]
        if self in (Runner.PADDLE, Runner.PADDLE_IO, Runner.VERIFY, Runner.NETWORK):
            return [sys.executable, "-m", self.value]
        is_host = self in (Runner.TRANSFORMERS, Runner.VLLM)
        return [str(pythons.hosts if is_host else pythons.peers), "-m", self.value]


@dataclass(frozen=True)
class Contender:
    label: str
    runner: Runner
    job: str
    form: str = "plain"  # Or "indexed", or the suffix of a peer's format.
    # The values that --full tries for each setting. Other runs take the first.
    knobs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    workload: str | None = None  # In place of the case's.
    binaries: Path | None = None  # In place of this build's.
    second_form: str | None = None  # For a job that takes two models.
    is_peer: bool = False
    is_exact: bool = True  # If not, its result is not checked.
    failure_share: float = 0  # Of its requests to the case's store.

    @property
    def is_rival(self) -> bool:
        return self.is_peer or self.label == LIMIT

    @property
    def needs_peers(self) -> bool:
        return self.form not in FORMS_WITHOUT_PEERS or self.second_form is not None

    @property
    def needs_hosts(self) -> bool:
        return self.form == PRETRAINED

    @property
    def needs_wheel(self) -> bool:
        in_paddle = self.job in ("predictor_plugin", "predictor_map", "python_load")
        in_python = self.runner in (Runner.TORCH, Runner.PADDLE_IO, Runner.NETWORK)
        return in_paddle or in_python or self.needs_hosts

    def all_settings(self) -> list[Settings]:
        choices = itertools.product(*self.knobs.values())
        return [dict(zip(self.knobs, values, strict=True)) for values in choices]


def ours(job: str, label: str = "loadcombine", form: str = "plain") -> Contender:
    return Contender(label, Runner.OURS, job, form)


def paddle(job: str, label: str = "Paddle", form: str = "plain") -> Contender:
    return Contender(label, Runner.PADDLE, job, form)


def in_torch(job: str, label: str = "loadcombine") -> Contender:
    return Contender(label, Runner.TORCH, job, "safetensors")


def safetensors(job: str) -> Contender:
    """The same job as its users write it, with no settings."""
    return Contender("safetensors", Runner.TORCH, f"{job}_safetensors", "safetensors", is_peer=True)


def served_and_stock(runner: Runner, job: str, form: str) -> tuple[Contender, Contender]:
    """A host's own call, with loadcombine and without."""
    stock = Contender(STOCK, runner, f"{job}_stock", form)
    return Contender("served", runner, job, form), stock


def _huge_pages(idle: bool) -> tuple[str, ...]:
    return ("0", "1") if idle else ("1", "0")


def limit(job: str, idle: bool = False, label: str = LIMIT) -> Contender:
    knobs = {"HUGE_PAGES": _huge_pages(idle)}
    if job in ("cache", "direct", "device"):
        knobs["DEPTH"] = ("8", "4", "16")
    return Contender(label, Runner.LIMITS, job, knobs=knobs)


def _peer(label: str, job: str, form: str, **knobs: tuple[str, ...]) -> Contender:
    return Contender(label, Runner.PEERS, job, form, knobs, is_peer=True)


def owning_peers(idle: bool = False, cold: bool = False) -> tuple[Contender, ...]:
    """The loaders whose tensors own their memory."""
    numpy = {"NUMPY_MADVISE_HUGEPAGE": ("0", "1")}
    torch = {"THP_MEM_ALLOC_ENABLE": _huge_pages(idle)}
    # fastsafetensors and MLX allocate with malloc, so only glibc can give them huge pages.
    glibc = {"GLIBC_TUNABLES": tuple(f"glibc.malloc.hugetlb={on}" for on in _huge_pages(idle))}
    st, backends = "safetensors", ("mmap", "pread")
    return (
        _peer("safetensors, NumPy", "safetensors_numpy", st, BACKEND=backends, **numpy, **glibc),
        _peer("safetensors, PyTorch", "safetensors_torch", st, BACKEND=backends, **torch),
        _peer(
            "fastsafetensors",
            "fastsafetensors",
            st,
            BLOCK_MB=("32", "16384"),
            FASTSAFETENSORS_ODIRECT=("1", "0") if cold else ("0",),
            **glibc,
        ),
        _peer(
            "Run:ai Model Streamer", "runai", st, RUNAI_STREAMER_CONCURRENCY=("16", "2"), **glibc
        ),
        _peer("tensorizer", "tensorizer", "tensors", READERS=("2", "8"), **torch),
        _peer("torch.load", "torch", "pt", BACKEND=("mmap", "read"), **torch),
        _peer("MLX", "mlx", st, **glibc),
    )


def own_readers(form: str, idle: bool) -> tuple[Contender, ...]:
    """A format's own library, first as it is usually called, and then at its best settings."""
    usual = {
        "safetensors": _peer(AS_USUALLY_CALLED, "safetensors_numpy", form, BACKEND=("mmap",)),
        "pt": _peer(AS_USUALLY_CALLED, "torch", form, BACKEND=("read",)),
    }
    jobs = "safetensors_numpy", "safetensors_torch", "torch"
    return usual[form], *(p for p in owning_peers(idle) if p.form == form and p.job in jobs)


MAPPING_PEERS = (
    _peer("safetensors, PyTorch", "safetensors_views", "safetensors"),
    _peer("torch.load", "torch_views", "pt"),
)
