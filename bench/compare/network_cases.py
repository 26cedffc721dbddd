"""The cases on network storage. Each times all of loadcombine's rows beside the same rivals."""

from dataclasses import replace

from compare.case import Case
from compare.contenders import LIMIT, Contender, Runner
from compare.goals import for_rows, holds_half_of_the_model, meets_failures, speedup
from compare.inputs import SHARDS
from compare.states import REMOTE
from compare.stores import Protocol, Store

DELAYS_MS = (2, 30)
CONNECTION_RATE = 50e6
MOUNT_RATE = 500e6
LEVEL = 0.9  # Of another's rate.

SAFETENSORS = "safetensors"
RUNAI = "Run:ai Model Streamer"
MAPPING = "safetensors' mapping"
READ_FIRST = "read first, then mapped"


def _row(label: str, form: str = SAFETENSORS, job: str = "load") -> Contender:
    return Contender(label, Runner.NETWORK, job, form)


def _limit(job: str, **knobs: tuple[str, ...]) -> Contender:
    return Contender(LIMIT, Runner.NETWORK, job, SAFETENSORS, knobs)


def _peer(label: str, job: str, **knobs: tuple[str, ...]) -> Contender:
    return Contender(label, Runner.PEERS, job, SAFETENSORS, knobs, is_peer=True)


_MAIN_ROWS = (
    _row(SAFETENSORS),
    _row("pdiparams", "plain"),
    _row("pt", "pt"),
    _row("open", job="look_up"),
)
_OTHER_ROWS = tuple(_row(form, form) for form in (SHARDS, "pdparams", "npz", "onnx", "gguf"))
_STREAM = _row("stream", job="stream")
_FAILING = replace(_row("failing"), failure_share=1 / 20)
_RUNAI = _peer(
    RUNAI,
    "runai",
    RUNAI_STREAMER_OBJ_CONCURRENCY=("8", "2", "32"),
    GLIBC_TUNABLES=("glibc.malloc.hugetlb=1",),
)
_STREAM_GOAL = for_rows([_STREAM.label], speedup(SAFETENSORS, LEVEL), holds_half_of_the_model)


def _object_store(protocol: Protocol, delay_ms: int) -> Case:
    rows = *_MAIN_ROWS, *_OTHER_ROWS
    rivals = [_limit("ranges", DEPTH=("32", "16", "64"))]
    if protocol is Protocol.S3:  # It does not read plain HTTP.
        rivals.append(_RUNAI)
    goals = (
        for_rows([row.label for row in rows], speedup(LIMIT, 1 / 1.5), speedup(RUNAI, 1)),
        _STREAM_GOAL,
        for_rows([_FAILING.label], speedup(SAFETENSORS, 1 / 2), meets_failures),
    )
    store = Store(protocol, delay_ms / 1e3, CONNECTION_RATE)
    return Case(REMOTE, (*rows, _STREAM, _FAILING, *rivals), goals, store=store)


def _mount(delay_ms: int) -> Case:
    rivals = (
        _limit("reads", DIRECT=("1", "0"), DEPTH=("64", "16")),
        # It waits for each piece in turn, so a part shows its rate. The whole takes minutes.
        replace(_peer(MAPPING, "safetensors_views"), workload="tail"),
        _peer(READ_FIRST, "safetensors_after_reading", DEPTH=("64", "16")),
    )
    ratios = speedup(LIMIT, 0.9), speedup(MAPPING, 5), speedup(READ_FIRST, LEVEL)
    goals = for_rows([row.label for row in _MAIN_ROWS], *ratios), _STREAM_GOAL
    store = Store(Protocol.MOUNT, delay_ms / 1e3, MOUNT_RATE)
    return Case(REMOTE, (*_MAIN_ROWS, _STREAM, *rivals), goals, store=store)


NETWORK = {
    **{f"http-{ms}ms": _object_store(Protocol.HTTP, ms) for ms in DELAYS_MS},
    **{f"s3-{ms}ms": _object_store(Protocol.S3, ms) for ms in DELAYS_MS},
    **{f"mount-{ms}ms": _mount(ms) for ms in DELAYS_MS},
}
