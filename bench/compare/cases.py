"""What is compared with what, and the goals that the project sets itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from compare import states
from compare.contenders import (
    AS_USUALLY_CALLED,
    MAPPING_PEERS,
    Contender,
    Runner,
    limit,
    ours,
    own_readers,
    owning_peers,
    paddle,
)
from compare.inputs import OCR_MODELS

EVERY_PEER = "every peer"
LIMIT = "the machine's limit"
DEVICE = "the disk alone"


@dataclass(frozen=True)
class Case:
    state: states.State
    contenders: tuple[Contender, ...]  # All are compared with the first.
    goals: Mapping[str, float] = field(default_factory=dict)  # The least speedup over a label.
    workload: str = "model"
    # The processes stay up and alternate, for a difference smaller than the machine's drift.
    alternates: bool = False

    def beside(self, build: Path) -> "Case":
        """This case's first contender against the same code in another build of loadcombine."""
        first = self.contenders[0]
        if first.runner is not Runner.OURS and first.job != "inspect":
            raise SystemExit(f"--beside cannot time {first.label}, which runs in the wheel")
        other = replace(first, label="the other build", binaries=build.resolve() / "bin")
        return Case(self.state, (first, other), {}, self.workload, self.state is states.steady)


def _kernels(job: str, workload: str, goal: float, *more: Contender) -> Case:
    return Case(states.steady, (ours(job), paddle(job), *more), {"Paddle": goal}, workload)


def _rested(job: str, workload: str, goal: float) -> Case:
    return replace(_kernels(job, workload, goal), state=states.rested)


def _predictor(state: states.State) -> Case:
    plugin, stock = paddle("predictor_plugin", "with the plugin"), paddle("predictor")
    return Case(state, (plugin, stock, paddle("predictor_map", "with the plugin, map", "indexed")))


def _inspect(workload: str) -> Case:
    contenders = paddle("inspect", "loadcombine inspect"), paddle("parse_program")
    return Case(states.steady, contenders, {"Paddle": 10}, workload)


def _checkpoint(form: str, goal: float, state: states.State) -> Case:
    rested = state is states.rested
    contenders = ours("checkpoint", form=form), limit("read", rested), *own_readers(form, rested)
    return Case(state, contenders, {AS_USUALLY_CALLED: goal, EVERY_PEER: goal})


_KERNELS = ours("kernel"), paddle("kernel")
_INDEXED = ours("auto", "loadcombine, indexed", "indexed")

QUICK = {
    "steady": Case(
        states.steady,
        (*_KERNELS, limit("read"), *owning_peers()),
        {"Paddle": 5, LIMIT: 0.9, EVERY_PEER: 1},
    ),
    "rested": Case(
        states.rested,
        (*_KERNELS, limit("read", rested=True), *owning_peers(rested=True)),
        {"Paddle": 1.5, EVERY_PEER: 1},
    ),
    "cold": Case(
        states.cold,
        (
            *_KERNELS,
            limit("direct"),
            limit("device", label=DEVICE),
            _INDEXED,
            ours("copy", "loadcombine, mode copy"),
            *owning_peers(cold=True),
        ),
        {"Paddle": 2.8, DEVICE: 0.9},
    ),
    "map": Case(states.steady, (ours("map", form="indexed"), *MAPPING_PEERS)),
    "fp16": _kernels("fp16", "model", 20, limit("cast")),
    "memory": _kernels("memory", "model", 5, limit("memcpy")),
    **{
        name: replace(_kernels("kernel", name, 2, limit("reread")), alternates=True)
        for name in OCR_MODELS
    },
    "tiny": _kernels("kernel", "tiny", 5),
    "vocab": _kernels("vocab", "vocab", 5),
    "save": _kernels("save", "model", 2, limit("write")),
}

CASES = {
    **QUICK,
    "steady-alternating": Case(
        states.steady, (ours("kernel"), limit("read")), {LIMIT: 0.9}, alternates=True
    ),
    "safetensors": _checkpoint("safetensors", 4, states.steady),
    "safetensors-rested": _checkpoint("safetensors", 4, states.rested),
    "torch": _checkpoint("pt", 3, states.steady),
    "torch-rested": _checkpoint("pt", 3, states.rested),
    "save-synced": _kernels("save_synced", "model", 2, limit("write_synced")),
    "save-rested": _rested("save", "model", 2),
    **{f"{name}-rested": _rested("kernel", name, 2) for name in OCR_MODELS},
    **{
        f"{name}-cold": Case(
            states.cold, (ours("direct", "mode direct"), ours("copy", "mode copy")), workload=name
        )
        for name in OCR_MODELS
    },
    "cold-rested": Case(states.cold_and_rested, (*_KERNELS, limit("direct", rested=True))),
    "ten-times": Case(
        states.steady,
        (ours("kernel"), replace(ours("kernel", "BERT, for each byte"), workload="bert")),
        {"BERT, for each byte": 1 / 1.15},
        "bert-x10",
    ),
    "inspect-json": _inspect("deep-json"),
    "inspect-protobuf": _inspect("deep-protobuf"),
    "verified": Case(
        states.steady, (_INDEXED, ours("unverified", "unverified", "indexed")), alternates=True
    ),
    "map-untouched": Case(
        states.steady, (ours("map_untouched", form="indexed"), paddle("kernel", form="indexed"))
    ),
    "python": Case(
        states.steady,
        (paddle("python_load", "loadcombine.load"), ours("with_program", "our C++")),
        alternates=True,
    ),
    "predictor": _predictor(states.steady),
    "predictor-rested": _predictor(states.rested),
}
